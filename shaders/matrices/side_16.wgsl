// side_16.wgsl: the types in `Sums += Left * Right`, for an adapter with 16x16x16 products.
enable wgpu_cooperative_matrix;

const SIDE = 16u;
alias Left = coop_mat16x16<f16, A>;
alias Right = coop_mat16x16<f16, B>;
alias Sums = coop_mat16x16<f32, C>;
