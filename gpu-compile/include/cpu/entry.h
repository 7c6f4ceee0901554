// Gives each kernel an entry and a description of its parameters. The rewrite turns
//
//     __global__ void k(PARAMETERS) { BODY }
//
// into
//
//     void k(PARAMETERS) {
//         struct __gpu_kernel { static void __gpu_body(row, PARAMETERS) { BODY } };
//         static constexpr auto __gpu_record = __gpu::describe<__gpu_kernel>(...);
//     }
//
// so the compiler itself emits one record for each overload and each instantiation, under a symbol
// that contains the kernel's own.
#pragma once

// Missing from the linked file if the compiler ignores `retain`, and so loses every kernel too.
__GPU_ONCE __attribute__((used, retain)) char __gpu_retained;

// For functions whose `__builtin_unreachable` must stay a hint under g++'s checks.
#define __GPU_HINTING __attribute__((no_sanitize("unreachable")))

namespace __gpu {

// Becomes a reference of any type to the block's dynamic shared memory.
struct dynamic_shared {
    template <class T> operator T&() const { return *static_cast<T*>(__gpu_current->dynamic_shared); }
};

enum kind : unsigned { unknown, integer, floating, pointer };

template <class T> struct kind_of {
    static constexpr kind value = __is_enum(T) ? integer : unknown;
};
template <class T> struct kind_of<T*> {
    static constexpr kind value = pointer;
};
#define __GPU_KIND(type, its_kind)              \
    template <> struct kind_of<type> {          \
        static constexpr kind value = its_kind; \
    };
__GPU_KIND(float, floating)
__GPU_KIND(double, floating)
__GPU_KIND(bool, integer)
__GPU_KIND(char, integer)
__GPU_KIND(signed char, integer)
__GPU_KIND(unsigned char, integer)
__GPU_KIND(short, integer)
__GPU_KIND(unsigned short, integer)
__GPU_KIND(int, integer)
__GPU_KIND(unsigned, integer)
__GPU_KIND(long, integer)
__GPU_KIND(unsigned long, integer)
__GPU_KIND(long long, integer)
__GPU_KIND(unsigned long long, integer)
#undef __GPU_KIND

// An argument's bytes, copied out of the launch so that no store of the kernel can alias them.
template <class T> struct argument {
    using stored = T;
    union {
        T value;
    };
    __attribute__((always_inline)) explicit argument(const char* bytes) {
        __builtin_memcpy(static_cast<void*>(__builtin_addressof(value)), bytes, sizeof(T));
    }
    __attribute__((always_inline)) ~argument() {}
    __attribute__((always_inline)) T& get() { return value; }
};
// clang would copy a pointer as an integer, and then lose track of what it cannot point at.
template <class T> struct argument<T*> {
    using stored = T*;
    struct __attribute__((packed)) unaligned {
        T* value;
    };
    T* value;
    __attribute__((always_inline)) explicit argument(const char* bytes)
        : value(reinterpret_cast<const unaligned*>(bytes)->value) {}
    __attribute__((always_inline)) T*& get() { return value; }
};
template <class T> struct argument<T&> : argument<T*> {
    using argument<T*>::argument;
    __attribute__((always_inline)) T& get() { return *this->value; }
};

struct parameter {
    unsigned offset, size;
    kind its_kind;
};

// src/host/table.rs reads these from the linked file.
template <unsigned Count> struct record {
    void (*entry)(__gpu_work*);
    unsigned max_threads, count;
    parameter parameters[Count + 1];
};

template <class... Stored> constexpr record<sizeof...(Stored)> lay_out() {
    record<sizeof...(Stored)> result{};
    unsigned end = 0;
    ((end = (end + alignof(Stored) - 1) / alignof(Stored) * alignof(Stored),
      result.parameters[result.count++] = parameter{end, sizeof(Stored), kind_of<Stored>::value},
      end += sizeof(Stored)),
     ...);
    return result;
}

// What a thread knows of its row: the threads of its block with the same y and z.
struct row {
    // All pass the kernel's leading bounds check, and their global indexes fit an `int`.
    bool passed;
    int global_x;
    __attribute__((always_inline)) unsigned index() const { return global_x; }
};

// The rewrite adds `__gpu_passes` to a kernel that starts with a bounds check.
template <class Kernel, class = void> constexpr bool has_check = false;
template <class Kernel> constexpr bool has_check<Kernel, decltype(void(&Kernel::__gpu_passes))> = true;

template <class Kernel, class... Arguments>
__GPU_ALWAYS_INLINE void run_thread(unsigned x, row its_row, Arguments&... arguments) {
    threadIdx.x = x;
    __gpu_patience = __gpu_full_patience;
    if (__gpu_has_places) __gpu_innermost = nullptr;
    // g++ adds its hooks too late to know that they wait, so each thread starts as if it had.
    if (__gpu_is_hooked) __syncwarp(0);
    Kernel::__gpu_body(its_row, arguments.get()...);
}

// Returns whether a thread waited. In a kernel that never does, nothing sets `__gpu_waited`, which
// leaves a plain loop to vectorise.
template <class Kernel, class... Arguments>
__GPU_HINTING __GPU_ALWAYS_INLINE bool run_row(int start, int width, unsigned block, Arguments&... arguments) {
    if constexpr (has_check<Kernel>) {
        const unsigned long first = static_cast<unsigned long>(block) * width;
        unsigned passing = 0;
        for (int x = start; x < width; ++x) {
            threadIdx.x = x;
            passing += Kernel::__gpu_passes({}, arguments.get()...);
        }
        if (passing == width && first <= __INT_MAX__ - 1024) {
            for (int x = 0, global_x = first; x < width; ++x, ++global_x) {
                if (global_x < 0) __builtin_unreachable();
                run_thread<Kernel>(x, {true, global_x}, arguments...);
                if (__gpu_waited) return true;
            }
            return false;
        }
#pragma clang loop vectorize(disable) unroll(disable)
        for (int x = start; x < width; ++x) {
            run_thread<Kernel>(x, {}, arguments...);
            if (__gpu_waited) return true;
        }
    } else {
        for (int x = start; x < width; ++x) {
            run_thread<Kernel>(x, {}, arguments...);
            if (__gpu_waited) return true;
        }
    }
    return false;
}

template <class Kernel, class... Arguments>
__GPU_HINTING __GPU_ALWAYS_INLINE void run_threads(__gpu_work* work, Arguments&&... arguments) {
    const unsigned width = work->block[0], height = work->block[1], depth = work->block[2];
    __gpu_current = work;
    __gpu_waited = false;
    if constexpr (__gpu_has_own) __gpu_own.stack = __builtin_dwarf_cfa();
    gridDim.x = work->grid[0], gridDim.y = work->grid[1], gridDim.z = work->grid[2];
    blockDim.x = width, blockDim.y = height, blockDim.z = depth;
    blockIdx.y = work->block_index[1], blockIdx.z = work->block_index[2];
    unsigned x = work->thread_index[0], y = work->thread_index[1], z = work->thread_index[2];
    if (width > 1024) __builtin_unreachable();
    unsigned block = work->block_index[0];
    const unsigned end = block + work->blocks;
    // One loop over rows instead of three nested ones, which compilers spend long on for no gain.
    do {
        blockIdx.x = block, threadIdx.y = y, threadIdx.z = z;
        if (x >= 1024) __builtin_unreachable();
        if (run_row<Kernel>(x, width, block, arguments...)) return;
        x = 0;
        const bool last_row = ++y == height, last_plane = (z += last_row) == depth;
        y = last_row ? 0 : y, z = last_plane ? 0 : z, block += last_plane;
    } while (block != end);
}

template <unsigned... Values> struct indexes {};
template <unsigned Count, unsigned... Values> struct count_up : count_up<Count - 1, Count - 1, Values...> {};
template <unsigned... Values> struct count_up<0, Values...> : indexes<Values...> {};

template <class Kernel, class... Parameters, unsigned... Index>
__GPU_ALWAYS_INLINE void unpack(__gpu_work* work, void (*)(Parameters...), indexes<Index...>) {
    constexpr auto layout = lay_out<typename argument<Parameters>::stored...>();
    run_threads<Kernel>(work, argument<Parameters>(work->arguments + layout.parameters[Index].offset)...);
}

template <class Kernel, class... Parameters> __GPU_HINTING __attribute__((flatten)) static void entry(__gpu_work* work) {
    unpack<Kernel>(work, static_cast<void (*)(Parameters...)>(nullptr), count_up<sizeof...(Parameters)>());
}

template <class Kernel, class... Parameters>
constexpr auto describe(void (*)(row, Parameters...), unsigned max_threads = 0, unsigned = 0, unsigned = 0) {
    auto result = lay_out<typename argument<Parameters>::stored...>();
    result.entry = entry<Kernel, Parameters...>;
    result.max_threads = max_threads;
    return result;
}

}  // namespace __gpu
