// Which memory a pointer is into, and shared memory's 32-bit addresses. NVRTC has these built in.
#if !defined(__GPU_ADDRESSES_H) && !defined(__GPU_NVRTC)
#define __GPU_ADDRESSES_H

#ifdef __GPU_CPU
// The linker's name for the image's own ELF header.
extern "C" __attribute__((visibility("hidden"))) const char __ehdr_start[];
#endif

namespace __gpu {
#ifdef __GPU_CPU

// Shared variables are thread-local, and dynamic shared memory lies elsewhere. Each gets a window of
// addresses, in which a pointer keeps its low 12 bits.
enum : size_t { static_window = 1 << 12, dynamic_window = 1 << 23, dynamic_bytes = 228 << 10 };

// Having a value, this is laid out before the shared variables, which have none.
template <int = 0> __GPU_INLINE size_t first_thread_local() {
    static __thread char first = 1;
    size_t address = (size_t)&first;
    // Otherwise the compiler may take what is made from the address to point at this byte.
    asm("" : "+g"(address));
    return address;
}
__GPU_FN size_t static_origin() { return (first_thread_local() & -static_window) - static_window; }
__GPU_FN size_t dynamic_origin() { return (size_t)__gpu_current->dynamic_shared - dynamic_window; }
__GPU_FN bool is_dynamic(size_t address) { return address - dynamic_window < dynamic_bytes; }

__GPU_FN size_t to_shared(size_t pointer) {
    return pointer - (is_dynamic(pointer - dynamic_origin()) ? dynamic_origin() : static_origin());
}
// A GPU's shared instructions take a whole pointer too, as they ignore its upper bits.
__GPU_FN size_t from_shared(size_t address) {
    if (address >= dynamic_window + dynamic_bytes) return address;
    return address + (address >= dynamic_window ? dynamic_origin() : static_origin());
}

__GPU_LONG_FN size_t thread_local_bytes() {
    struct segment { unsigned type, flags; size_t offset, address, physical, stored, bytes, alignment; };
    const segment* at = (const segment*)(__ehdr_start + *(const size_t*)(__ehdr_start + 32));
    constexpr unsigned tls = 7;
    while (at->type != tls) ++at;
    return at->bytes;
}
__GPU_FN bool is_shared(const void* pointer) {
    return is_dynamic((size_t)pointer - dynamic_origin()) || (size_t)pointer - first_thread_local() < thread_local_bytes();
}
// Its own frame is below those of all its callers.
template <int = 0> __attribute__((noinline)) bool is_local(const void* pointer) {
    return pointer >= __builtin_frame_address(0) && pointer < __gpu_own.stack;
}

#else

typedef __attribute__((address_space(3))) void* shared_pointer;
__GPU_FN size_t to_shared(size_t pointer) { return (size_t)(shared_pointer)(void*)pointer; }
__GPU_FN size_t from_shared(size_t address) { return (size_t)(void*)(shared_pointer)address; }
#ifdef __GPU_AMD
__GPU_FN bool is_shared(const void* pointer) { return __builtin_amdgcn_is_shared(pointer); }
__GPU_FN bool is_local(const void* pointer) { return __builtin_amdgcn_is_private(pointer); }
#else
__GPU_FN bool is_shared(const void* pointer) { return __nvvm_isspacep_shared(pointer); }
__GPU_FN bool is_local(const void* pointer) { return __nvvm_isspacep_local(pointer); }
#endif

#endif
}

#ifdef __GPU_NVIDIA
#define __GPU_SPACE(name, number)                                                         \
    __GPU_FN size_t __cvta_generic_to_##name(const void* pointer) {                       \
        return (size_t)(const __attribute__((address_space(number))) void*)pointer;       \
    }                                                                                     \
    __GPU_FN void* __cvta_##name##_to_generic(size_t address) {                           \
        return (void*)(__attribute__((address_space(number))) void*)address;              \
    }
__GPU_SPACE(shared, 3)
__GPU_FN unsigned __isGlobal(const void* pointer) { return __nvvm_isspacep_global(pointer); }
__GPU_FN unsigned __isConstant(const void* pointer) { return __nvvm_isspacep_const(pointer); }
#else
// Only shared memory has addresses of its own, and constants are global.
#define __GPU_SPACE(name, number)                                                         \
    __GPU_FN size_t __cvta_generic_to_##name(const void* pointer) { return (size_t)pointer; } \
    __GPU_FN void* __cvta_##name##_to_generic(size_t address) { return (void*)address; }
__GPU_FN size_t __cvta_generic_to_shared(const void* pointer) { return __gpu::to_shared((size_t)pointer); }
__GPU_FN void* __cvta_shared_to_generic(size_t address) { return (void*)__gpu::from_shared(address); }
__GPU_FN unsigned __isGlobal(const void* pointer) { return !__gpu::is_shared(pointer) && !__gpu::is_local(pointer); }
#endif
__GPU_SPACE(global, 1) __GPU_SPACE(constant, 4) __GPU_SPACE(local, 5)
__GPU_FN unsigned __isShared(const void* pointer) { return __gpu::is_shared(pointer); }
__GPU_FN unsigned __isLocal(const void* pointer) { return __gpu::is_local(pointer); }
__GPU_FN unsigned __nvvm_get_smem_pointer(void* pointer) { return __cvta_generic_to_shared(pointer); }

#endif
