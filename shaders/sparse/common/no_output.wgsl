// no_output.wgsl: for kernels that read elements but store none. The element files name `output`; it is never bound.

@group(1) @binding(0) var<storage, read_write> output: array<OutputWord>;
