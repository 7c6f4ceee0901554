// Stands in for NCCL, RCCL, NVSHMEM and rocSHMEM, over a stand-in GPU whose memory is the host's.
// It shows that the calls are made correctly, and nothing about the vendors' libraries.
//
// NCCL's ranks are threads. A communicator's first call waits for its peers, as connecting does.
// On CUDA later ones wait on the stream. HIP has one thread for all host functions, so there all wait.

#include <dlfcn.h>
#include <unistd.h>

#include <array>
#include <atomic>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <map>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#define REQUIRE(condition) ((condition) ? void() : (fprintf(stderr, "stand-in: not so: %s\n", #condition), abort()))

namespace {

void* loaded(const char* name) { return name ? dlopen(name, RTLD_LAZY | RTLD_NOLOAD) : nullptr; }
void* cuda() { return loaded(getenv("GPU_CUDA_LIBRARY")); }

template <class... Arguments> int driver(const char* on_cuda, const char* on_hip, Arguments... arguments) {
    void* hip = loaded("libamdhip64.so.7") ?: loaded("libamdhip64.so.6");
    return ((int (*)(Arguments...))(cuda() ? dlsym(cuda(), on_cuda) : dlsym(hip, on_hip)))(arguments...);
}

enum Kind { all_reduce, reduce, broadcast, all_gather, reduce_scatter, send, receive };
struct Communicator { long id; int rank, size; std::atomic<bool> is_stopped; bool is_connected; };
struct Call { Kind kind; const void* from; void* to; size_t count; int type, op, peer; Communicator* own; void* stream; };
using Calls = std::vector<Call>;

std::mutex lock;
// By id, sender, receiver, and whether it is for a collective.
std::map<std::array<long, 4>, std::deque<std::string>> mail;
thread_local Calls* group;

void post(const Communicator& own, int to, bool is_collective, const void* bytes, size_t count) {
    std::lock_guard held(lock);
    mail[{own.id, own.rank, to, is_collective}].emplace_back(count ? (const char*)bytes : "", count);
}

bool take(const Communicator& own, int from, bool is_collective, std::string& bytes) {
    for (; !own.is_stopped; usleep(100)) {
        std::lock_guard held(lock);
        auto& letters = mail[{own.id, from, own.rank, is_collective}];
        if (!letters.empty()) return bytes = letters.front(), letters.pop_front(), true;
    }
    return false;
}

struct Bf16 {
    uint16_t bits;
    Bf16(float x) : bits(__builtin_bit_cast(uint32_t, x) >> 16) {}
    operator float() const { return __builtin_bit_cast(float, uint32_t(bits) << 16); }
};

template <class T> void combine(const Call& call, const std::vector<std::string>& all, size_t start) {
    for (size_t at = 0; at < call.count; at++) {
        T x = ((const T*)all[0].data())[start + at];
        for (size_t rank = 1; rank < all.size(); rank++) {
            const T y = ((const T*)all[rank].data())[start + at];
            x = call.op == 1 ? T(x * y) : call.op == 2 ? (x > y ? x : y) : call.op == 3 ? (x < y ? x : y) : T(x + y);
        }
        ((T*)call.to)[at] = call.op == 4 ? T(x / T(all.size())) : x;
    }
}

const struct { size_t size; decltype(&combine<int>) apply; } types[] = {
    {1, combine<int8_t>}, {1, combine<uint8_t>}, {4, combine<int32_t>}, {4, combine<uint32_t>}, {8, combine<int64_t>},
    {8, combine<uint64_t>}, {2, combine<_Float16>}, {4, combine<float>}, {8, combine<double>}, {2, combine<Bf16>},
};

bool run(const Calls& calls) {
    for (const Call& call : calls) {
        const size_t bytes = call.count * types[call.type].size * (call.kind == reduce_scatter ? call.own->size : 1);
        for (int to = 0; to < call.own->size; to++) {
            if (call.kind < send || (call.kind == send && to == call.peer)) post(*call.own, to, call.kind < send, call.from, bytes);
        }
    }
    for (const Call& call : calls) {
        std::vector<std::string> all(call.own->size);
        for (int from = 0; from < call.own->size; from++) {
            const bool comes = call.kind < send || (call.kind == receive && from == call.peer);
            if (comes && !take(*call.own, from, call.kind < send, all[from])) return false;
        }
        const size_t bytes = call.count * types[call.type].size;
        if (call.kind == broadcast || call.kind == receive) {
            all[call.peer].copy((char*)call.to, bytes);
        } else if (call.kind == all_gather) {
            for (size_t from = 0; from < all.size(); from++) all[from].copy((char*)call.to + from * bytes, bytes);
        } else if (call.kind != send && (call.kind != reduce || call.peer == call.own->rank)) {
            types[call.type].apply(call, all, call.kind == reduce_scatter ? call.own->rank * call.count : 0);
        }
    }
    return true;
}

// A graph may repeat the calls, so they are never freed.
int queue(Calls* calls) {
    Communicator& own = *calls->front().own;
    if (own.id != calls->back().own->id || own.rank != calls->back().own->rank || !cuda()) {
        for (const Call& call : *calls) REQUIRE(!driver("cuStreamSynchronize", "hipStreamSynchronize", call.stream));
        return run(*calls) ? 0 : 3;
    }
    if (!std::exchange(own.is_connected, true) && !run({{all_reduce, 0, 0, 0, 0, 0, 0, &own}})) return 3;
    void (*later)(void*) = [](void* calls) { run(*(Calls*)calls); };
    return driver("cuLaunchHostFunc", "", calls->front().stream, later, calls) != 0;
}

int add(Call call) {
    REQUIRE(!call.own->is_stopped && call.stream && call.type < 10 && call.op < 5 && call.peer < call.own->size);
    return group ? (group->push_back(call), 0) : queue(new Calls{call});
}

// ---- SHMEM

// The PE's number and the count of PEs, in memory that outlasts a queued copy.
int place[4] = {-1};
int allocations;

int make_id(char* id) { return sprintf(id, "from rank %s", getenv("RANK")), 0; }
int take_id(int rank, int size, const char* id) { return place[0] = rank, place[1] = size, strcmp(id, "from rank 0"); }

int initialise(void* module, const char* name, void* stream) {
    void* address;
    size_t bytes;
    if (driver("cuModuleGetGlobal_v2", "hipModuleGetGlobal", &address, &bytes, module, name)) return 7;
    REQUIRE(bytes == sizeof place && place[0] >= 0);
    if (cuda()) return memcpy(address, place, bytes), 0;
    REQUIRE(stream);
    return driver("", "hipMemcpyHtoDAsync", address, place, bytes, stream);
}

void* allocate(size_t bytes) {
    void* address;
    return driver("cuMemAlloc_v2", "hipMalloc", &address, bytes) ? nullptr : (allocations++, address);
}
void release(void* address) { REQUIRE(!driver("cuMemFree_v2", "hipFree", address) && allocations--); }
void end() { REQUIRE(allocations == 0 && std::exchange(place[0], -1) >= 0); }

}  // namespace

struct Id { long words[16]; };

extern "C" {

int ncclGetVersion(int* version) { return *version = 22809, 0; }
const char* ncclGetErrorString(int) { return "the stand-in failed"; }
int ncclGetUniqueId(Id* id) {
    static std::atomic<long> made;
    return id->words[15] = ++made, 0;
}
int ncclCommInitRank(Communicator** out, int size, Id id, int rank) {
    *out = new Communicator{id.words[15], rank, size};
    return !run({{all_reduce, 0, 0, 0, 0, 0, 0, *out}});
}
int ncclCommGetAsyncError(Communicator*, int* status) { return *status = 0; }
int ncclCommRevoke(Communicator* own, int) { return own->is_stopped = true, 0; }
int ncclCommAbort(Communicator* own) { return own->is_stopped = true, 0; }
int ncclCommDestroy(Communicator* own) { return REQUIRE(!own->is_stopped.exchange(true)), 0; }
int ncclGroupStart() { return REQUIRE(!group), group = new Calls, 0; }
int ncclGroupEnd() { return queue(std::exchange(group, nullptr)); }

#define ENDS Communicator *own, void *stream
int ncclAllReduce(const void* from, void* to, size_t n, int type, int op, ENDS) { return add({all_reduce, from, to, n, type, op, 0, own, stream}); }
int ncclReduce(const void* from, void* to, size_t n, int type, int op, int root, ENDS) { return add({reduce, from, to, n, type, op, root, own, stream}); }
int ncclBroadcast(const void* from, void* to, size_t n, int type, int root, ENDS) { return add({broadcast, from, to, n, type, 0, root, own, stream}); }
int ncclAllGather(const void* from, void* to, size_t n, int type, ENDS) { return add({all_gather, from, to, n, type, 0, 0, own, stream}); }
int ncclReduceScatter(const void* from, void* to, size_t n, int type, int op, ENDS) { return add({reduce_scatter, from, to, n, type, op, 0, own, stream}); }
int ncclSend(const void* from, size_t n, int type, int peer, ENDS) { return add({send, from, 0, n, type, 0, peer, own, stream}); }
int ncclRecv(void* to, size_t n, int type, int peer, ENDS) { return add({receive, 0, to, n, type, 0, peer, own, stream}); }

int nvshmemx_get_uniqueid(int* id) { return REQUIRE(*id == 0x10080), make_id((char*)(id + 1)); }
int nvshmemx_set_attr_uniqueid_args(int rank, int size, const int* id, int* attributes) {
    return REQUIRE(*attributes == 0x10090), take_id(rank, size, (const char*)(id + 1));
}
int nvshmemx_hostlib_init_attr(unsigned flags, void*) { return flags != 8; }
int nvshmemx_cumodule_init(void* module) { return initialise(module, "nvshmemi_device_state_d", nullptr); }
int nvshmemx_cumodule_finalize(void* module) { return initialise(module, "nvshmemi_device_state_d", nullptr); }
void* nvshmem_malloc(size_t bytes) { return allocate(bytes); }
void nvshmem_free(void* address) { release(address); }
void nvshmemx_barrier_all_on_stream(void* stream) { REQUIRE(stream && place[0] >= 0); }
void nvshmemx_hostlib_finalize() { end(); }
}

// The compiler derives the symbols from these, which have the types of rocSHMEM's header.
struct ihipModule_t;
struct ihipStream_t;
namespace rocshmem {
struct rocshmem_init_attr_t;
int rocshmem_get_uniqueid(std::array<uint8_t, 128>* id) { return make_id((char*)id); }
int rocshmem_set_attr_uniqueid_args(int rank, int size, std::array<uint8_t, 128>* id, rocshmem_init_attr_t*) {
    return take_id(rank, size, (const char*)id);
}
int rocshmem_init_attr(unsigned flags, rocshmem_init_attr_t*) { return flags != 1; }
int rocshmem_hipmodule_init(ihipModule_t* module, ihipStream_t* stream) { return initialise(module, "ROCSHMEM_CTX_DEFAULT", stream); }
void* rocshmem_malloc(size_t bytes) { return allocate(bytes); }
void rocshmem_free(void* address) { release(address); }
void rocshmem_barrier_all_on_stream(ihipStream_t* stream) { REQUIRE(stream && place[0] >= 0); }
void rocshmem_finalize() { end(); }
}  // namespace rocshmem
