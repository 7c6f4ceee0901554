// Thrust's two scans, on the host. They wait for the stream, as Thrust's own do.
#pragma once

#include <gpu_nvcc/runtime.h>
#include <numeric>
#include <vector>

namespace thrust {

template <class T> struct device_ptr {
    T* raw;
    explicit device_ptr(T* raw = nullptr) : raw(raw) {}
    T* get() const { return raw; }
    device_ptr operator+(ptrdiff_t count) const { return device_ptr(raw + count); }
};
template <class T> device_ptr<T> device_pointer_cast(T* raw) { return device_ptr<T>(raw); }
template <class T> T* raw_pointer_cast(device_ptr<T> pointer) { return pointer.raw; }
template <class T> T* raw_pointer_cast(T* pointer) { return pointer; }

struct __policy {
    cudaStream_t stream;
    __policy on(cudaStream_t stream) const { return {stream}; }
};
constexpr __policy device{};
namespace cuda { constexpr __policy par{}; }

// A copy that fails is reported by the next wait.
template <class In, class Out, class Scan> Out __scan(__policy policy, In first, In last, Out out, Scan scan) {
    auto *from = raw_pointer_cast(first);
    auto *to = raw_pointer_cast(out);
    const size_t count = raw_pointer_cast(last) - from;
    std::vector<std::decay_t<decltype(*from)>> terms(count);
    std::vector<std::decay_t<decltype(*to)>> sums(count);
    cudaMemcpyAsync(terms.data(), from, count * sizeof *from, cudaMemcpyDeviceToHost, policy.stream);
    scan(terms.begin(), terms.end(), sums.begin());
    cudaMemcpyAsync(to, sums.data(), count * sizeof *to, cudaMemcpyHostToDevice, policy.stream);
    return out + count;
}

template <class In, class Out> Out inclusive_scan(__policy policy, In first, In last, Out out) {
    return __scan(policy, first, last, out, [](auto... range) { std::partial_sum(range...); });
}

template <class In, class Out, class T = std::decay_t<decltype(*raw_pointer_cast(In()))>>
Out exclusive_scan(__policy policy, In first, In last, Out out, T start = T()) {
    return __scan(policy, first, last, out, [=](auto from, auto end, auto to) {
        for (T sum = start; from != end; sum += *from++) *to++ = sum;
    });
}

}
