//! Declaring a kernel, and naming one of its variants.
//!
//! A variant is a choice of element, which fills the `*` in `element/*/load`, and of `override` constants. It is compiled
//! when the first recording that has it finishes, side by side with that recording's other new ones.

use std::marker::PhantomData;

use super::gpu::MatrixSide;
pub(crate) use crate::wgsl::Params;

/// The room that one dispatch's parameters take: WebGPU's default alignment of a uniform binding.
pub(super) const PARAMS_BYTES: usize = 256;

/// One compute shader. Declare it with [`kernel!`].
pub(crate) struct Kernel<P> {
    pub name: &'static str,
    pub files: &'static [&'static str],
    pub params: PhantomData<P>,
}

/// Everything that tells one compiled form of a kernel from another.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Variant {
    pub kernel: &'static str,
    pub storage: Option<Storage>,
    pub constants: Vec<(&'static str, u32)>,
}

/// How a kernel holds features in memory. Each way is a folder in `shaders/element/` with the same functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Storage {
    F32,
    F16,
    PackedF16,
    /// `F16`, with the types of cooperative matrices that have this side.
    Matrices(MatrixSide),
}

/// Declares a [`Kernel`], and a test that validates and translates it.
///
/// It names a file under `shaders/`. Where that leaves a choice open, the chosen files follow, each after a `+`.
macro_rules! kernel {
    ($visibility:vis $name:ident: $params:ty = $file:literal $(+ $chosen:literal)*) => {
        $visibility static $name: $crate::runtime::Kernel<$params> = $crate::runtime::Kernel {
            name: concat!(module_path!(), "::", stringify!($name)),
            files: &[$file $(, $chosen)*],
            params: std::marker::PhantomData,
        };

        #[cfg(test)]
        #[allow(non_snake_case, reason = "the test takes the kernel's name")]
        mod $name {
            #[test]
            fn is_valid_and_translates() {
                $crate::runtime::check_kernel(&super::$name);
            }
        }
    };
}

pub(crate) use kernel;
