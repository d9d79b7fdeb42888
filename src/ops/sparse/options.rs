//! The kernel of a sparse op.

/// How a sparse convolution places its output sites.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ConvKind {
    /// At the input sites, in their order. Kernel sizes must be odd, and stride and padding are ignored.
    Submanifold,
    /// Wherever a dense convolution would read an input site.
    Regular,
    /// Wherever a dense transposed convolution would write from an input site.
    Transposed,
}

/// What to do when two rows of `coords` name the same voxel.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Duplicates {
    /// Refuse the call.
    #[default]
    Error,
    /// Read only the voxel's first row. The later ones are in no pair, so a submanifold layer gives them its bias
    /// alone.
    First,
}

/// The kernel of [`Device::indice_pairs`](crate::Device::indice_pairs) and
/// [`Device::site_map`](crate::Device::site_map). Every list has one entry for each spatial axis.
#[derive(Clone, Debug, PartialEq)]
pub struct PairsOptions {
    pub(super) kind: ConvKind,
    pub(super) kernel_size: Vec<usize>,
    pub(super) stride: Option<Vec<usize>>,
    pub(super) padding: Option<Vec<usize>>,
    pub(super) dilation: Option<Vec<usize>>,
    pub(super) output_padding: Option<Vec<usize>>,
    pub(super) duplicates: Duplicates,
    pub(super) max_sites: Option<usize>,
}

impl PairsOptions {
    /// A kernel with stride 1, dilation 1 and no padding.
    pub fn new(kind: ConvKind, kernel_size: impl Into<Vec<usize>>) -> Self {
        Self {
            kind,
            kernel_size: kernel_size.into(),
            stride: None,
            padding: None,
            dilation: None,
            output_padding: None,
            duplicates: Duplicates::default(),
            max_sites: None,
        }
    }

    /// The step between the kernel's positions.
    pub fn stride(self, stride: impl Into<Vec<usize>>) -> Self {
        Self { stride: Some(stride.into()), ..self }
    }

    /// The empty cells added at both ends of each axis; for a transposed kernel, those taken off.
    pub fn padding(self, padding: impl Into<Vec<usize>>) -> Self {
        Self { padding: Some(padding.into()), ..self }
    }

    /// The step between the kernel's taps.
    pub fn dilation(self, dilation: impl Into<Vec<usize>>) -> Self {
        Self { dilation: Some(dilation.into()), ..self }
    }

    /// The cells added at the far end of a transposed kernel's output. Other kinds ignore it.
    ///
    /// As in spconv, that output's size leaves out the dilation. For PyTorch's size, add
    /// `(dilation - 1) * (kernel_size - 1)` here.
    pub fn output_padding(self, output_padding: impl Into<Vec<usize>>) -> Self {
        Self { output_padding: Some(output_padding.into()), ..self }
    }

    /// What to do with a voxel that is listed twice. By default it is an error.
    pub fn duplicates(self, duplicates: Duplicates) -> Self {
        Self { duplicates, ..self }
    }

    /// Makes room for only this many output sites, in place of the most that there could be, which saves device memory.
    ///
    /// If there are more, the call fails with [`ErrorKind::TooLarge`](crate::ErrorKind::TooLarge) and says how many.
    /// A submanifold kernel ignores it.
    pub fn max_sites(self, max_sites: usize) -> Self {
        Self { max_sites: Some(max_sites), ..self }
    }
}
