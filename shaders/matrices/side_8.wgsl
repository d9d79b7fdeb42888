// side_8.wgsl: the types in `Sums += Left * Right`, for an adapter with 8x8x8 products.
enable wgpu_cooperative_matrix;

const SIDE = 8u;
alias Left = coop_mat8x8<f16, A>;
alias Right = coop_mat8x8<f16, B>;
alias Sums = coop_mat8x8<f32, C>;
