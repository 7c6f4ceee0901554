// Each result has operands of its own, so that no product is shared.
__global__ void fused(const float* x, float c, float* out) {
    out[0] = x[0] * x[0] + c;
    out[1] = __fmul_rn(x[1], x[1]) + c;
    out[2] = __fadd_rn(x[2] * x[2], c);
    float product;
    asm("mul.rn.f32 %0, %1, %1;" : "=f"(product) : "f"(x[3]));
    out[3] = product + c;
}
