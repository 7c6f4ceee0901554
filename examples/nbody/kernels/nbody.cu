// Gravity between all pairs, with G = 1. A position's w is the body's mass. A launch has a thread for each
// of one rank's bodies, which start at `first`.

// The acceleration (x, y, z) and the potential (w) that all the others give body `self`. The block
// reads the bodies once, a tile at a time, through shared memory of one float4 a thread.
__device__ __forceinline__ float4 field(const float4* bodies, unsigned count, unsigned self, float softening) {
    extern __shared__ float4 tile[];
    // Threads past the end have no body, but still load their part of each tile.
    float4 here = bodies[min(self, count - 1)];
    float4 total = make_float4(0, 0, 0, 0);
    for (unsigned first = 0; first < count; first += blockDim.x) {
        unsigned length = min(blockDim.x, count - first);
        if (threadIdx.x < length) tile[threadIdx.x] = bodies[first + threadIdx.x];
        __syncthreads();
        // Each tile has a sum of its own, because one star's pull would be rounded off a core's.
        float4 sum = make_float4(0, 0, 0, 0);
        for (unsigned j = 0; j < length; j++) {
            float4 other = tile[j];
            float x = other.x - here.x, y = other.y - here.y, z = other.z - here.z;
            float inverse = rsqrtf(x * x + y * y + z * z + softening * softening);
            float pull = other.w * inverse * inverse * inverse;
            sum.x += pull * x;
            sum.y += pull * y;
            sum.z += pull * z;
            sum.w -= first + j == self ? 0.0f : other.w * inverse;
        }
        total = make_float4(total.x + sum.x, total.y + sum.y, total.z + sum.z, total.w + sum.w);
        __syncthreads();
    }
    return total;
}

__global__ void kick(float4* velocities, const float4* positions, unsigned first, unsigned end, unsigned count,
                     float softening, float dt) {
    unsigned i = first + blockIdx.x * blockDim.x + threadIdx.x;
    float4 a = field(positions, count, i, softening);
    if (i >= end) return;
    velocities[i].x += a.x * dt;
    velocities[i].y += a.y * dt;
    velocities[i].z += a.z * dt;
}

__global__ void drift(float4* positions, const float4* velocities, unsigned first, unsigned end, float dt) {
    unsigned i = first + blockIdx.x * blockDim.x + threadIdx.x;
    if (i >= end) return;
    positions[i].x += velocities[i].x * dt;
    positions[i].y += velocities[i].y * dt;
    positions[i].z += velocities[i].z * dt;
}

// Each body's kinetic energy, and its half of the potential energy of each of its pairs.
__global__ void energy(double* out, const float4* positions, const float4* velocities, unsigned first, unsigned end,
                       unsigned count, float softening) {
    unsigned i = first + blockIdx.x * blockDim.x + threadIdx.x;
    float potential = field(positions, count, i, softening).w;
    if (i >= end) return;
    float4 v = velocities[i];
    out[i] = 0.5 * positions[i].w * (v.x * v.x + v.y * v.y + v.z * v.z + potential);
}
