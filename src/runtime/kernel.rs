//! Declaring a kernel: its WGSL files and the Rust twin of its `Params` struct.

use std::marker::PhantomData;

use super::gpu::MatrixSide;

/// The room that one dispatch's parameters take: WebGPU's default alignment of a uniform binding.
pub(super) const PARAMS_BYTES: usize = 256;

/// A struct laid out like a shader's `Params`. Declare it with [`params!`].
pub(crate) trait Params: bytemuck::Pod {
    /// Each field's name and byte offset.
    #[cfg(test)]
    const FIELDS: &[(&str, usize)];
}

/// The files of one compute shader. Declare it with [`kernel!`].
pub(crate) struct Kernel<P> {
    pub name: &'static str,
    pub files: &'static [&'static str],
    pub params: PhantomData<P>,
}

/// How a kernel holds features in memory. Each way is a file in `shaders/element/` with the same functions.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Storage {
    F32,
    F16,
    PackedF16,
    /// `F16`, with the types of cooperative matrices that have this side.
    Matrices(MatrixSide),
}

impl<P> Kernel<P> {
    pub(super) fn source(&self, storage: Option<Storage>) -> String {
        let element = match storage {
            None => "",
            Some(Storage::F32) => include_str!("../../shaders/element/f32.wgsl"),
            Some(Storage::F16) => include_str!("../../shaders/element/f16.wgsl"),
            Some(Storage::PackedF16) => include_str!("../../shaders/element/packed_f16.wgsl"),
            Some(Storage::Matrices(side)) => &side.source(),
        };
        [&[element, include_str!("../../shaders/common/prelude.wgsl")], self.files].concat().join("\n")
    }
}

/// Declares a [`Params`] struct.
macro_rules! params {
    ($(#[$doc:meta])* $visibility:vis struct $name:ident { $($field:ident: $type:ty),+ $(,)? }) => {
        $(#[$doc])*
        #[repr(C)]
        #[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
        $visibility struct $name {
            $($visibility $field: $type),+
        }

        impl $crate::runtime::Params for $name {
            #[cfg(test)]
            const FIELDS: &[(&str, usize)] = &[$((stringify!($field), std::mem::offset_of!($name, $field))),+];
        }
    };
}

/// Declares a [`Kernel`] from files under `shaders/`, and a test that validates and translates it.
///
/// A kernel that reads or writes features ends in `for Float`, and is dispatched with [`Dispatch::element`]. One
/// that multiplies cooperative matrices ends in `for Matrices`, and is dispatched with [`Dispatch::matrices`].
///
/// [`Dispatch::element`]: super::Dispatch::element
/// [`Dispatch::matrices`]: super::Dispatch::matrices
macro_rules! kernel {
    ($name:ident: $params:ty = [$($file:literal),+ $(,)?] $(for $float:ident)?) => {
        static $name: $crate::runtime::Kernel<$params> = $crate::runtime::Kernel {
            name: concat!(module_path!(), "::", stringify!($name)),
            files: &[$(include_str!(concat!(env!("CARGO_MANIFEST_DIR"), "/shaders/", $file, ".wgsl"))),+],
            params: std::marker::PhantomData,
        };

        #[cfg(test)]
        #[expect(non_snake_case, reason = "the test takes the kernel's name")]
        mod $name {
            #[test]
            fn is_valid_and_translates() {
                $crate::runtime::check_kernel(&super::$name, stringify!($($float)?));
            }
        }
    };
}

pub(crate) use {kernel, params};
