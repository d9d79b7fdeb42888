struct Piece { char bytes[4000]; };

extern "C" __global__ void
write_bytes(char* to, const Piece piece, unsigned bytes) {
    for (unsigned i = threadIdx.x; i < bytes; i += blockDim.x) to[i] = piece.bytes[i];
}
