//! The optional features that a device really uses. Some drivers list cooperative matrices that do not work.

use super::device::Device;
use super::gpu::Matrices;
use super::kernel::kernel;
use crate::error::{ErrorKind, Result};
use crate::wgsl::runtime::try_matrices::Params;

kernel!(TRY_MATRICES: Params = "runtime/try_matrices");

impl Device {
    /// The optional features that kernels use on this device, for people to read.
    #[doc(hidden)]
    pub fn features_in_use(&self) -> Vec<String> {
        let matrices = self.matrices(|_| true).map(|Matrices { side, .. }| side as u32);
        let matrices = matrices.map(|side| format!("{side}x{side} cooperative matrices"));
        self.gpu().has_f16.then(|| "f16".into()).into_iter().chain(matrices).collect()
    }

    /// The device's cooperative matrices, if they suit a kernel and have passed a trial.
    pub(crate) fn matrices(&self, suit: impl FnOnce(&Matrices) -> bool) -> Option<Matrices> {
        let (matrices, adapter) = (self.gpu().matrices.filter(suit)?, self.adapter());
        let verdict = &adapter.matrices_work;
        // The trial waits, which a CUDA stream may forbid. There the card's architecture decides.
        if adapter.info.backend != wgpu::Backend::Vulkan {
            return Some(matrices);
        }
        if verdict.get().is_none() {
            let trial = self.multiplies(matrices);
            if trial != Ok(true) {
                tracing::warn!(%adapter, ?trial, "cooperative matrices failed their trial, and are not used");
            }
            if !trial
                .as_ref()
                .is_err_and(|error| [ErrorKind::Interrupted, ErrorKind::OutOfMemory].contains(&error.kind()))
            {
                _ = verdict.set(trial == Ok(true));
            }
        }
        (verdict.get() == Some(&true)).then_some(matrices)
    }

    fn multiplies(&self, matrices: Matrices) -> Result<bool> {
        let mut recording = self.record();
        let (slot, outcome) = (recording.slots(1), recording.outcome().clone());
        TRY_MATRICES.with(Params { slot: slot.index() }).matrices(matrices).run(&mut recording, 1)?;
        recording.finish()?;
        Ok(outcome.value(&outcome.length(slot)) == Some((matrices.side as usize).pow(2)))
    }
}

#[cfg(test)]
mod tests {
    use crate::runtime::gpu::{Gpu, Matrices, MatrixSide};
    use crate::runtime::{Adapter, Device, DeviceOptions};

    #[test]
    fn matrices_that_work_pass_their_trial() {
        let device = Device::shared().unwrap();
        assert_eq!(device.matrices(|_| true).is_some(), device.gpu().matrices.is_some());
    }

    #[test]
    fn matrices_that_are_listed_but_fail_are_not_used() {
        let mut adapter = Adapter::new(Adapter::all().unwrap()[0].raw.clone());
        let options = DeviceOptions::new().adapter(adapter.clone()).plain(true);
        let device = Device::new(pollster::block_on(Gpu::open(options)).unwrap(), None);
        // It was opened without them, so their kernel cannot compile.
        assert!(device.multiplies(Matrices { side: MatrixSide::Sixteen, largest_subgroup: 32 }).is_err());
        assert_eq!(device.features_in_use(), [""; 0]);

        adapter.matrices_work = std::sync::Arc::new(false.into());
        let reopened = Device::open(DeviceOptions::new().adapter(adapter)).unwrap();
        assert!(reopened.gpu().matrices.is_none() && reopened.matrices(|_| true).is_none());
    }
}
