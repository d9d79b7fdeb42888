// sums.wgsl: the partial results of the reductions that add.

alias Partial = vec4<f32>;

fn combine(a: Partial, b: Partial) -> Partial {
    return a + b;
}

fn value_of(sum: Partial) -> vec4<f32> {
    return sum;
}
