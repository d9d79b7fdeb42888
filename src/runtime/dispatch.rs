//! Describing one run of a kernel and adding it to a recording.

use super::gpu::Matrices;
use super::kernel::{Kernel, PARAMS_BYTES, Params, Storage, Variant};
use super::memory::Buffer;
use super::recording::{Command, Recording, Workgroups};
use crate::element::Float;
use crate::error::{Result, within_limit};

/// WebGPU's default limit on workgroups along one axis of a dispatch. An indirect one is not folded to fit it.
pub(crate) const MAX_WORKGROUPS: usize = 65_535;

/// A kernel with its parameters and buffers.
#[derive(Clone)]
#[must_use]
pub(crate) struct Dispatch<'a, P: 'static> {
    kernel: &'static Kernel<P>,
    params: P,
    element_bytes: Option<usize>,
    matrices: Option<Matrices>,
    constants: Vec<(&'static str, u32)>,
    /// Each with its name in the kernel, and whether it is writable there.
    buffers: Vec<((&'static str, bool), &'a Buffer)>,
}

impl<P: Params> Kernel<P> {
    pub fn with<'a>(&'static self, params: P) -> Dispatch<'a, P> {
        Dispatch { kernel: self, params, element_bytes: None, matrices: None, constants: vec![], buffers: vec![] }
    }
}

impl<'a, P: Params> Dispatch<'a, P> {
    /// Chooses the element type of a kernel that imports from `element/*`.
    pub fn element<T: Float>(self) -> Self {
        Self { element_bytes: Some(size_of::<T>()), ..self }
    }

    /// Chooses the matrix types of a kernel that imports `matrices/*`.
    pub fn matrices(self, matrices: Matrices) -> Self {
        Self { matrices: Some(matrices), ..self }
    }

    /// Sets an `override` constant. Each value compiles the kernel again.
    pub fn constant(mut self, name: &'static str, value: impl Into<u32>) -> Self {
        self.constants.push((name, value.into()));
        self
    }

    /// Binds the kernel's `var<storage, read>` of this name.
    pub fn read(mut self, name: &'static str, buffer: &'a Buffer) -> Self {
        self.buffers.push(((name, false), buffer));
        self
    }

    /// Binds the kernel's `var<storage, read_write>` of this name.
    pub fn write(mut self, name: &'static str, buffer: &'a Buffer) -> Self {
        self.buffers.push(((name, true), buffer));
        self
    }

    /// Records at least `workgroups` workgroups, folded into two axes. The kernel ignores the surplus.
    pub fn run(self, recording: &mut Recording, workgroups: usize) -> Result<()> {
        if workgroups == 0 {
            return Ok(());
        }
        within_limit("the number of workgroups in one dispatch", workgroups, MAX_WORKGROUPS * MAX_WORKGROUPS)?;
        let rows = workgroups.div_ceil(MAX_WORKGROUPS);
        self.record(recording, Workgroups::Direct(workgroups.div_ceil(rows) as u32, rows as u32))
    }

    /// Records a dispatch whose three workgroup counts an earlier kernel wrote to `counts`.
    ///
    /// Its kernel must not read `num_workgroups`, which on Direct3D 12 is then 0.
    pub fn run_indirect(self, recording: &mut Recording, counts: &Buffer) -> Result<()> {
        recording.hold(counts);
        self.record(recording, Workgroups::Indirect(counts.allocation().clone()))
    }

    fn record(self, recording: &mut Recording, workgroups: Workgroups) -> Result<()> {
        let device = recording.device();
        let storage = self.element_bytes.map(|bytes| match bytes {
            4 => Storage::F32,
            _ if device.gpu().has_f16 => Storage::F16,
            _ => Storage::PackedF16,
        });
        let storage = self.matrices.map(|matrices| Storage::Matrices(matrices.side)).or(storage);
        let variant = Variant { kernel: self.kernel.name, storage, constants: self.constants };
        let pipeline = device.pipelines().get(device.gpu(), self.kernel, variant);

        let declared = &pipeline.shader.buffers;
        let mut buffers = Vec::with_capacity(declared.len());
        let given = declared.iter().filter_map(|wanted| self.buffers.iter().find(|(name, _)| name == wanted));
        buffers.extend(given.map(|(_, buffer)| buffer.allocation().clone()));
        assert!(
            buffers.len() == declared.len() && buffers.len() == self.buffers.len(),
            "{} has the buffers (name, writable) {declared:?}, but was given {:?}",
            self.kernel.name,
            self.buffers.iter().map(|(name, _)| name).collect::<Vec<_>>()
        );

        let params_offset = recording.params.len();
        recording.params.extend_from_slice(bytemuck::bytes_of(&self.params));
        recording.params.resize(params_offset + PARAMS_BYTES, 0);
        self.buffers.iter().for_each(|(_, buffer)| recording.hold(buffer));
        recording.commands.push(Command { pipeline, buffers, params_offset: params_offset as u32, workgroups });
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use crate::runtime::{Device, kernel};
    use crate::wgsl::tests::exact::Params;

    kernel!(PAIRS: Params = "tests/exact");

    #[test]
    fn buffers_bind_in_any_order_and_a_wrong_missing_or_extra_name_is_caught() {
        let device = Device::shared().unwrap();
        let [a, b] = [16, 16].map(|bytes| device.allocate("a test", bytes).unwrap());
        let bare = PAIRS.with(Params::default());
        let whole = bare.clone().write("results", &b).read("pairs", &a);
        let mut recording = device.record();
        whole.clone().run(&mut recording, 1).unwrap();
        assert_eq!(recording.commands[0].buffers.iter().map(|buffer| buffer.id).collect::<Vec<_>>(), [a.id(), b.id()]);

        let half = bare.read("pairs", &a);
        let twice = half.clone().read("pairs", &b);
        for wrong in
            [half.clone().write("result", &b), half.clone().read("results", &b), half, twice, whole.read("more", &a)]
        {
            let panic = catch_unwind(AssertUnwindSafe(|| wrong.run(&mut recording, 1))).unwrap_err();
            assert!(panic.downcast_ref::<String>().unwrap().contains("PAIRS has the buffers"));
        }
    }
}
