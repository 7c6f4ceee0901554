// Cooperative groups: blocks, tiles of up to a warp, and coalesced lanes.
#ifndef __GPU_GROUPS_H
#define __GPU_GROUPS_H

#ifdef __GPU_TOOLKIT_HEADERS
#include <cooperative_groups.h>
#else
#include <gpu/collectives.h>

namespace __gpu {

// The word that a cooperative launch is given to count its blocks in. It is null in any other launch,
// unless CUDA has left an earlier one's with the stream, which misleads NVIDIA's own `is_valid` too.
__GPU_FN unsigned* grid_barrier() {
#if defined(__GPU_NVIDIA)
    unsigned high, low;
    asm("mov.u32 %0, %%envreg1; mov.u32 %1, %%envreg2;" : "=r"(high), "=r"(low));
    unsigned* workspace = (unsigned*)((unsigned long long)high << 32 | low);
    return workspace ? workspace + 1 : nullptr;
#elif defined(__GPU_AMD)
    // The twelfth hidden argument points to a record, in which HIP zeroes this word for each launch.
    unsigned* record = (unsigned*)__GPU_HIDDEN(size_t)[11];
    return record ? record + 8 : nullptr;
#else
    return __gpu_current->grid_barrier;
#endif
}

template <class Word> __GPU_INLINE Word polled(Word* word) {
#ifdef __GPU_NVIDIA
    return *(volatile Word*)word;
#else
    return __atomic_load_n(word, __ATOMIC_RELAXED);
#endif
}

}

namespace cooperative_groups {

// Any group within a block. A mask of zero stands for the whole block.
class thread_group {
public:
    unsigned __mask;

    __GPU_INLINE explicit thread_group(unsigned mask) : __mask(mask) {}
    __GPU_INLINE void sync() const { __mask ? __syncwarp(__mask) : __syncthreads(); }
    __GPU_INLINE unsigned thread_rank() const {
        return __mask ? __popc(__mask & ((1u << __gpu::thread_in_block() % 32) - 1)) : __gpu::thread_in_block();
    }
    __GPU_INLINE unsigned num_threads() const { return __mask ? __popc(__mask) : __gpu::threads_in_block(); }
    __GPU_INLINE unsigned size() const { return num_threads(); }
};

class thread_block : public thread_group {
public:
    __GPU_INLINE thread_block() : thread_group(0) {}
    static __GPU_INLINE void sync() { __syncthreads(); }
    static __GPU_INLINE unsigned thread_rank() { return __gpu::thread_in_block(); }
    static __GPU_INLINE unsigned num_threads() { return __gpu::threads_in_block(); }
    static __GPU_INLINE unsigned size() { return num_threads(); }
    static __GPU_INLINE dim3 group_index() { return {blockIdx.x, blockIdx.y, blockIdx.z}; }
    static __GPU_INLINE dim3 thread_index() { return {threadIdx.x, threadIdx.y, threadIdx.z}; }
    static __GPU_INLINE dim3 dim_threads() { return {blockDim.x, blockDim.y, blockDim.z}; }
    static __GPU_INLINE dim3 group_dim() { return dim_threads(); }
};

class grid_group {
public:
    typedef unsigned long long count;
    static __GPU_INLINE count block_rank() { return blockIdx.x + gridDim.x * (blockIdx.y + count(gridDim.y) * blockIdx.z); }
    static __GPU_INLINE count num_blocks() { return count(gridDim.x) * gridDim.y * gridDim.z; }
    static __GPU_INLINE count thread_rank() { return block_rank() * thread_block::size() + thread_block::thread_rank(); }
    static __GPU_INLINE count num_threads() { return num_blocks() * thread_block::size(); }
    static __GPU_INLINE count size() { return num_threads(); }
    static __GPU_INLINE dim3 block_index() { return thread_block::group_index(); }
    static __GPU_INLINE dim3 dim_blocks() { return {gridDim.x, gridDim.y, gridDim.z}; }
    static __GPU_INLINE dim3 group_dim() { return dim_blocks(); }
    static __GPU_INLINE bool is_valid() { return num_blocks() == 1 || __gpu::grid_barrier(); }
    // Each block adds to a word, the first so much that the top bit turns with the last arrival.
    static __GPU_INLINE void sync() {
        __syncthreads();
        if (num_blocks() > 1 && thread_block::thread_rank() == 0) {
            unsigned* word = __gpu::grid_barrier();
            assert(word && "a grid-wide sync needs a cooperative launch");
            if (!word) __trap();
            __threadfence();
            unsigned before = atomicAdd(word, block_rank() ? 1 : 0x80000001u - unsigned(num_blocks()));
            while (int(before ^ __gpu::polled(word)) >= 0) {}
            __threadfence();
        }
        __syncthreads();
    }
};

// What tiles and coalesced groups share. `Group` maps ranks to lanes, and lane masks to rank masks.
template <class Group> class __lanes : public thread_group {
    __GPU_INLINE const Group& group() const { return static_cast<const Group&>(*this); }

public:
    unsigned __meta_rank, __meta_size;

    __GPU_INLINE __lanes(unsigned mask, unsigned meta_rank, unsigned meta_size)
        : thread_group(mask), __meta_rank(meta_rank), __meta_size(meta_size) {}
    __GPU_INLINE void sync() const { __syncwarp(__mask); }
    __GPU_INLINE unsigned meta_group_rank() const { return __meta_rank; }
    __GPU_INLINE unsigned meta_group_size() const { return __meta_size; }

    template <class T> __GPU_INLINE T shfl(T value, unsigned rank) const {
        return __gpu::shuffle_any(__mask, value, group().__lane_of(rank % group().size()));
    }
    template <class T> __GPU_INLINE T shfl_up(T value, unsigned delta) const {
        unsigned rank = group().thread_rank();
        return shfl(value, rank >= delta ? rank - delta : rank);
    }
    template <class T> __GPU_INLINE T shfl_down(T value, unsigned delta) const {
        unsigned rank = group().thread_rank();
        return shfl(value, delta < group().size() - rank ? rank + delta : rank);
    }
    template <class T> __GPU_INLINE T shfl_xor(T value, unsigned flip) const {
        return shfl(value, group().thread_rank() ^ flip);
    }
    __GPU_INLINE int any(int predicate) const { return __any_sync(__mask, predicate); }
    __GPU_INLINE int all(int predicate) const { return __all_sync(__mask, predicate); }
    __GPU_INLINE unsigned ballot(int predicate) const { return group().__ranks_of(__ballot_sync(__mask, predicate)); }
    template <class T> __GPU_INLINE unsigned match_any(T value) const {
        return group().__ranks_of(__match_any_sync(__mask, value));
    }
    template <class T> __GPU_INLINE unsigned match_all(T value, int& same) const {
        return group().__ranks_of(__match_all_sync(__mask, value, &same));
    }
};

class coalesced_group : public __lanes<coalesced_group> {
public:
    __GPU_INLINE coalesced_group(unsigned mask, unsigned meta_rank, unsigned meta_size) : __lanes(mask, meta_rank, meta_size) {}
    __GPU_INLINE unsigned __lane_of(unsigned rank) const {
        unsigned left = __mask;
        while (rank--) left &= left - 1;
        return __ffs(left) - 1;
    }
    __GPU_INLINE unsigned __ranks_of(unsigned lanes) const {
        unsigned ranks = 0;
        for (unsigned left = __mask, rank = 0; left; left &= left - 1, rank++) ranks |= (lanes & left & -left ? 1u : 0u) << rank;
        return ranks;
    }
};

template <unsigned Size, class Parent = void> class thread_block_tile : public __lanes<thread_block_tile<Size, Parent>> {
    static_assert(Size && Size <= 32 && (Size & (Size - 1)) == 0, "a portable tile has 1, 2, 4, 8, 16 or 32 threads");
    static __GPU_INLINE unsigned first_lane() { return __gpu::thread_in_block() % 32 & -Size; }

public:
    __GPU_INLINE thread_block_tile(unsigned meta_rank, unsigned meta_size)
        : __lanes<thread_block_tile>(~0u >> (32 - Size) << first_lane(), meta_rank, meta_size) {}
    template <class Other> __GPU_INLINE thread_block_tile(const thread_block_tile<Size, Other>& tile)
        : thread_block_tile(tile.meta_group_rank(), tile.meta_group_size()) {}
    static __GPU_INLINE unsigned thread_rank() { return __gpu::thread_in_block() % Size; }
    static __GPU_INLINE constexpr unsigned num_threads() { return Size; }
    static __GPU_INLINE constexpr unsigned size() { return Size; }
    __GPU_INLINE unsigned __lane_of(unsigned rank) const { return first_lane() + rank; }
    __GPU_INLINE unsigned __ranks_of(unsigned lanes) const { return (lanes & this->__mask) >> first_lane(); }
};

__GPU_FN thread_block this_thread_block() { return {}; }
template <unsigned Threads = 1024> struct block_tile_memory {};
template <unsigned Threads> __GPU_INLINE thread_block this_thread_block(block_tile_memory<Threads>&) { return {}; }
__GPU_FN grid_group this_grid() { return {}; }
__GPU_FN coalesced_group coalesced_threads() { return {__activemask(), 0, 1}; }
__GPU_FN thread_block_tile<1> this_thread() { return {thread_block::thread_rank(), thread_block::size()}; }

template <unsigned Size, class Parent> __GPU_INLINE thread_block_tile<Size> tiled_partition(const Parent& parent) {
    return {parent.thread_rank() / Size, (parent.size() + Size - 1) / Size};
}

__GPU_FN coalesced_group tiled_partition(const thread_group& parent, unsigned size) {
    unsigned index = parent.thread_rank() / size, mask = 0;
    unsigned first = parent.__mask ? index * size : index * size % 32;
    for (unsigned left = parent.__mask ? parent.__mask : ~0u, rank = 0; left; left &= left - 1, rank++)
        if (rank - first < size) mask |= left & -left;
    return {mask, index, (parent.size() + size - 1) / size};
}

template <class Group> __GPU_INLINE coalesced_group binary_partition(const Group& group, bool side) {
    unsigned ones = __ballot_sync(group.__mask, side);
    return {group.__mask & (side ? ones : ~ones), side, 2};
}

template <class Group, class Label> __GPU_INLINE coalesced_group labeled_partition(const Group& group, Label label) {
    unsigned peers = __match_any_sync(group.__mask, label), first = peers & -peers;
    unsigned leaders = __ballot_sync(group.__mask, first == 1u << __gpu::thread_in_block() % 32);
    return {peers, unsigned(__popc(leaders & (first - 1))), unsigned(__popc(leaders))};
}

template <class Group> __GPU_INLINE void sync(const Group& group) { group.sync(); }
template <class Group> __GPU_INLINE auto thread_rank(const Group& group) { return group.thread_rank(); }
template <class Group> __GPU_INLINE auto group_size(const Group& group) { return group.size(); }

#define __GPU_GROUP_OPERATION(name, result) \
    template <class T> struct name { __GPU_INLINE T operator()(T a, T b) const { return result; } };
__GPU_GROUP_OPERATION(plus, a + b)
// Unlike the standard ones, these give the value and not a truth.
__GPU_GROUP_OPERATION(less, b < a ? b : a)
__GPU_GROUP_OPERATION(greater, a < b ? b : a)
__GPU_GROUP_OPERATION(bit_and, a & b) __GPU_GROUP_OPERATION(bit_or, a | b) __GPU_GROUP_OPERATION(bit_xor, a ^ b)

template <class Group, class T, class F> __GPU_INLINE T inclusive_scan(const Group& group, T value, F combine) {
    for (unsigned delta = 1; delta < group.size(); delta *= 2) {
        T below = group.shfl_up(value, delta);
        if (group.thread_rank() >= delta) value = combine(below, value);
    }
    return value;
}
template <class Group, class T, class F> __GPU_INLINE T exclusive_scan(const Group& group, T value, F combine) {
    T below = group.shfl_up(inclusive_scan(group, value, combine), 1);
    return group.thread_rank() ? below : T{};
}
template <class Group, class T> __GPU_INLINE T inclusive_scan(const Group& group, T value) {
    return inclusive_scan(group, value, plus<T>());
}
template <class Group, class T> __GPU_INLINE T exclusive_scan(const Group& group, T value) {
    return exclusive_scan(group, value, plus<T>());
}

template <unsigned Size, class Parent, class T, class F>
__GPU_INLINE T reduce(const thread_block_tile<Size, Parent>& tile, T value, F combine) {
    for (unsigned flip = Size / 2; flip; flip /= 2) value = combine(value, tile.shfl_xor(value, flip));
    return value;
}
template <class T, class F> __GPU_INLINE T reduce(const coalesced_group& group, T value, F combine) {
    return group.shfl(inclusive_scan(group, value, combine), group.size() - 1);
}

template <class Group, class F, class... A> __GPU_INLINE void invoke_one(const Group& group, F&& call, A&&... arguments) {
    if (group.thread_rank() == 0) call((A&&)arguments...);
}
template <class Group, class F, class... A>
__GPU_INLINE auto invoke_one_broadcast(const Group& group, F&& call, A&&... arguments) {
    typedef decltype(call((A&&)arguments...)) Result;
    return group.shfl(group.thread_rank() == 0 ? call((A&&)arguments...) : Result{}, 0);
}

// The copy is done at once, so waiting is only a barrier.
template <class Group, class T> __GPU_INLINE void memcpy_async(const Group& group, T* to, const T* from, size_t bytes) {
    for (size_t at = group.thread_rank(); at < bytes; at += group.size()) ((char*)to)[at] = ((const char*)from)[at];
}
template <class Group, class T>
__GPU_INLINE void memcpy_async(const Group& group, T* to, size_t to_count, const T* from, size_t from_count) {
    memcpy_async(group, to, from, sizeof(T) * (to_count < from_count ? to_count : from_count));
}
template <class Group> __GPU_INLINE void wait(const Group& group) { group.sync(); }
template <unsigned Pending, class Group> __GPU_INLINE void wait_prior(const Group& group) { group.sync(); }

}

#endif
#endif
