//! From C++ to a function on a card.
//!
//! Kernels stay loaded until the process ends, as a graph may hold them.

use std::ffi::{CString, c_void};

use crate::cache::Cache;
use crate::driver::{Handle, call};
use crate::error::{Error, Result};
use crate::gpu::Current;
use crate::nvrtc::Nvrtc;
use crate::stream::Stream;

/// A loaded `__global__` function.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Kernel(Handle);

impl Kernel {
    /// Compiles it, unless this process or an earlier one has.
    pub fn load(current: &Current, nvrtc: &Nvrtc, name: &str, source: &str) -> Result<Self> {
        let target = nvrtc.target(current.gpu.architecture)?;
        let key = nvrtc.key(source, target);
        if let Some(&function) = current.gpu.loaded.lock().get(&key) {
            return Ok(Self(function));
        }
        let image = Cache::of_user().get_or_make(&key, || nvrtc.compile(source, target))?;
        let (name, mut module, mut function) = (CString::new(name).map_err(Error::other)?, 0, 0);
        // SAFETY: the image is NVRTC's whole output, and each call writes one handle.
        current.beside_captures(|| unsafe {
            call!(current.driver, cuModuleLoadData(&mut module, image.as_ptr().cast()))?;
            call!(current.driver, cuModuleGetFunction(&mut function, module, name.as_ptr()))
        })?;
        current.gpu.loaded.lock().insert(key, function);
        Ok(Self(function))
    }

    /// The arguments are copied before it returns.
    ///
    /// # Safety
    ///
    /// `arguments` must point to the kernel's arguments, with which it must stay within live memory.
    pub unsafe fn launch(
        self,
        current: &Current,
        stream: Stream,
        [x, y, z]: [u32; 3],
        [width, height, depth]: [u32; 3],
        arguments: &[*const c_void],
    ) -> Result<()> {
        let (arguments, extra) = (arguments.as_ptr(), std::ptr::null_mut());
        // SAFETY: the kernel and the stream are of this context, and the caller vouches for the rest.
        unsafe {
            call!(current.driver, cuLaunchKernel(self.0, x, y, z, width, height, depth, 0, stream.0, arguments, extra))
        }
    }
}

/// An argument for [`Kernel::launch`].
pub(crate) fn argument<T>(value: &T) -> *const c_void {
    std::ptr::from_ref(value).cast()
}
