extern "C" __global__ void
take_bytes(char* to, char* from, unsigned bytes) {
    for (unsigned i = threadIdx.x; i < bytes; i += blockDim.x) {
        to[i] = from[i];
        from[i] = 0;
    }
}
