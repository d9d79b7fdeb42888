//! Cooperative matrices: square products of f16 into f32, each made by one subgroup.

use super::adapter::Adapter;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum MatrixSide {
    Eight = 8,
    Sixteen = 16,
}

#[derive(Clone, Copy)]
pub(crate) struct Matrices {
    pub side: MatrixSide,
    pub largest_subgroup: u32,
}

impl Matrices {
    pub(super) const FEATURES: wgpu::Features = wgpu::Features::EXPERIMENTAL_COOPERATIVE_MATRIX
        .union(wgpu::Features::SUBGROUP)
        .union(wgpu::Features::SHADER_F16);

    /// Their kernels take more than WebGPU's default.
    const WORKGROUP_BYTES: u32 = 32 << 10;

    /// The largest that the adapter has, if `features` and `limits` allow any.
    pub(super) fn of(adapter: &Adapter, features: wgpu::Features, limits: &wgpu::Limits) -> Option<Self> {
        if limits.max_compute_workgroup_storage_size < Self::WORKGROUP_BYTES {
            return None;
        }
        // Kernels load matrices from arrays of vectors, which only SPIR-V and CUDA allow.
        if !(adapter.info.backend == wgpu::Backend::Vulkan || adapter.is_cuda()) || !features.contains(Self::FEATURES) {
            return None;
        }
        // naga 30 cannot compile their kernels, which cast words to vectors of f16.
        if cfg!(wgpu30) || adapter.matrices_work.get() == Some(&false) {
            return None;
        }
        let offered = adapter.raw.cooperative_matrix_properties();
        let is_offered = |&side: &MatrixSide| {
            offered.iter().any(|matrices| {
                [matrices.m_size, matrices.n_size, matrices.k_size] == [side as u32; 3]
                    && matrices.ab_type == wgpu::CooperativeScalarType::F16
                    && matrices.cr_type == wgpu::CooperativeScalarType::F32
                    && !matrices.saturating_accumulation
            })
        };
        let side = [MatrixSide::Sixteen, MatrixSide::Eight].into_iter().find(is_offered)?;
        // Four subgroups must fit a workgroup of 256.
        let largest_subgroup = adapter.info.subgroup_max_size;
        // lavapipe lists them for any width of its vectors, but refuses them at a narrower one and crashes at a wider.
        let is_sound = !adapter.is_software() || largest_subgroup == side as u32;
        (is_sound && largest_subgroup <= 64).then_some(Self { side, largest_subgroup })
    }
}
