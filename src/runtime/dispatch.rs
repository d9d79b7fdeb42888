//! Describing one run of a kernel and adding it to a recording.

use super::gpu::Matrices;
use super::kernel::{Kernel, PARAMS_BYTES, Params, Storage};
use super::memory::Buffer;
use super::pipelines::Variant;
use super::recording::{Command, Recording, Workgroups};
use crate::element::Float;
use crate::error::{Result, within_limit};

/// WebGPU's default limit on workgroups along one axis of a dispatch. An indirect one is not folded to fit it.
pub(crate) const MAX_WORKGROUPS: usize = 65_535;

/// A kernel with its parameters and buffers. Buffers are bound in the order given, from binding 2 on.
#[derive(Clone)]
#[must_use]
pub(crate) struct Dispatch<'a, P: 'static> {
    kernel: &'static Kernel<P>,
    params: P,
    element_bytes: Option<usize>,
    matrices: Option<Matrices>,
    constants: Vec<(&'static str, u32)>,
    buffers: Vec<&'a Buffer>,
    writes: Vec<bool>,
}

impl<P: Params> Kernel<P> {
    pub fn with<'a>(&'static self, params: P) -> Dispatch<'a, P> {
        Dispatch {
            kernel: self,
            params,
            element_bytes: None,
            matrices: None,
            constants: vec![],
            buffers: vec![],
            writes: vec![],
        }
    }
}

impl<'a, P: Params> Dispatch<'a, P> {
    /// Chooses the element type of a kernel declared `for Float`.
    pub fn element<T: Float>(self) -> Self {
        Self { element_bytes: Some(size_of::<T>()), ..self }
    }

    /// Chooses the matrix types of a kernel declared `for Matrices`.
    pub fn matrices(self, matrices: Matrices) -> Self {
        Self { matrices: Some(matrices), ..self }
    }

    /// Sets an `override` constant. Each value compiles the kernel again.
    pub fn constant(mut self, name: &'static str, value: impl Into<u32>) -> Self {
        self.constants.push((name, value.into()));
        self
    }

    pub fn read(self, buffer: &'a Buffer) -> Self {
        self.bind(buffer, false)
    }

    pub fn write(self, buffer: &'a Buffer) -> Self {
        self.bind(buffer, true)
    }

    fn bind(mut self, buffer: &'a Buffer, writes: bool) -> Self {
        self.buffers.push(buffer);
        self.writes.push(writes);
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
        let variant = Variant { kernel: self.kernel.name, storage, constants: self.constants, writes: self.writes };
        let pipeline = device.pipelines().get(device.gpu(), self.kernel, variant);

        let params_offset = recording.params.len();
        recording.params.extend_from_slice(bytemuck::bytes_of(&self.params));
        recording.params.resize(params_offset + PARAMS_BYTES, 0);
        self.buffers.iter().for_each(|buffer| recording.hold(buffer));
        let buffers = self.buffers.iter().map(|buffer| buffer.allocation().clone()).collect();
        recording.commands.push(Command { pipeline, buffers, params_offset: params_offset as u32, workgroups });
        Ok(())
    }
}
