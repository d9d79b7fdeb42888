// to_output.wgsl: the bindings of epilogue.wgsl, for a product that one pass finishes.

@group(0) @binding(6) var<storage, read_write> output: array<OutputWord>;
@group(0) @binding(7) var<storage, read> scale: array<f32>;
@group(0) @binding(8) var<storage, read> bias: array<f32>;
