//! What `build.rs` finds in `shaders/`. `FILES` has each file's name and text. The file `a/b.wgsl` is also the module
//! `a::b`, with the Rust twin of its `struct Params` and of each constant like `const LANES = 32u;`.
#![expect(dead_code, reason = "the host needs only some of the constants")]
#![allow(clippy::module_inception, reason = "a kernel may take its folder's name")]

/// The twin of a shader's `Params`.
pub trait Params: bytemuck::Pod {
    /// Each field's name and byte offset.
    #[cfg(test)]
    const FIELDS: &[(&str, usize)];
}

/// What `build.rs` writes for a `struct Params`.
macro_rules! params {
    ($name:ident: $($field:ident: $type:ty,)+) => {
        #[repr(C)]
        #[derive(Clone, Copy, Default, bytemuck::Pod, bytemuck::Zeroable)]
        pub struct $name {
            $(pub $field: $type),+
        }

        impl $crate::wgsl::Params for $name {
            #[cfg(test)]
            const FIELDS: &[(&str, usize)] = &[$((stringify!($field), std::mem::offset_of!($name, $field))),+];
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/wgsl.rs"));
