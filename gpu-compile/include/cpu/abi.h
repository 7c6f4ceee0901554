// How the CPU device and a CPU image call each other. Images outlive releases, so fields and
// operations may be added at the end but never changed. gpu-core's backend/cpu/abi.rs is the twin.
#pragma once

enum __gpu_operation : unsigned {
    __gpu_op_barrier,      // Gives the sum of `value` over the block.
    __gpu_op_shuffle,      // Gives the `value` of `lane`.
    __gpu_op_ballot,       // Gives the lanes of `mask` whose `value` is not zero. With a `lane`, other warps run first.
    __gpu_op_active_mask,  // Version 1 only. Gives the lanes that wait here with the same `value`.
    __gpu_op_yield,        // Version 1 only.
    // Waits for the lanes that are behind, and gives those that are then at the same place and step.
    // `mask` and `value` are the high and low half of a pointer to the innermost place, or null.
    // `lane` is the step.
    __gpu_op_converge,
};

// In the order that lanes at one place take them.
enum __gpu_step : unsigned {
    __gpu_step_read,
    __gpu_step_ask,
    __gpu_step_write,
    __gpu_step_written,
    __gpu_step_poll,  // The thread may be waiting for another.
};

// A call of a function or a run of a loop. Places compare by `trips` and `at`, outermost first.
struct __gpu_place {
    __gpu_place* outer;
    unsigned depth, trips, at;
};

// A kernel's entry takes one of these, and runs threads in order from `thread_index` of
// `block_index` to the end of `blocks` blocks along x. A thread that calls `wait` is the last that
// this call runs: the device starts those after it on other stacks.
struct __gpu_work {
    unsigned grid[3];
    unsigned block[3];
    // The image sets these two to the calling thread before its first `wait`, and before `fault`.
    unsigned block_index[3];
    unsigned thread_index[3];
    unsigned blocks;
    const char* arguments;
    // The same for every launch on one operating-system thread.
    void* dynamic_shared;
    unsigned (*wait)(__gpu_work*, __gpu_operation, unsigned mask, unsigned value, unsigned lane);
    // Does not return. `assertion` and `file` are null for a trap. With no `file`, `assertion` tells
    // what the thread did that the compiler could not give a GPU's result for.
    void (*fault)(__gpu_work*, const char* assertion, const char* file, unsigned line);
    // Zero at the start of a cooperative launch, and null in any other.
    unsigned* grid_barrier;
};

extern "C" {
// The image's table gives every address relative to this one.
__GPU_ONCE __attribute__((visibility("default"))) char __gpu_anchor = 1;

// For loaders that can only call `void f(void**)`: the first argument is the function to call.
__GPU_ONCE __attribute__((visibility("default"))) void __gpu_dispatch(void** arguments) {
    (*static_cast<void (**)(void**, char*)>(arguments[0]))(arguments, &__gpu_anchor);
}
}
