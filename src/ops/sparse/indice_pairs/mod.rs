pub mod cpu;
pub mod description;
pub(super) mod geometry;
pub(super) mod gpu;
pub(super) mod hash;
pub(super) mod new_sites;

use ndarray::{Array1, Array2, Array3, ArrayRef2};

use self::geometry::check;
use crate::error::Result;
use crate::runtime::{Device, Recording};
use crate::tensor::Tensor;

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
    /// Read only the voxel's first row. The later ones are in no pair.
    First,
}

/// The kernel of [`Device::indice_pairs`] and [`Device::site_map`]. Every list has one entry for each spatial axis.
#[derive(Clone, Debug, PartialEq)]
pub struct PairsOptions {
    kind: ConvKind,
    kernel_size: Vec<usize>,
    stride: Option<Vec<usize>>,
    padding: Option<Vec<usize>>,
    dilation: Option<Vec<usize>>,
    output_padding: Option<Vec<usize>>,
    duplicates: Duplicates,
    max_sites: Option<usize>,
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

/// What [`Device::indice_pairs`] finds. From [`Recording::indice_pairs`] the arrays are tensors.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct PairsOutput<Coords = Array2<i32>, Counts = Array1<i32>, Pairs = Array3<i32>> {
    /// The output sites, `[M, 1 + D]`: for a submanifold kernel the input rows, and otherwise in ascending order.
    pub out_coords: Coords,
    /// The `spatial_shape` of the output.
    pub out_shape: Vec<usize>,
    /// The number of pairs at each of the kernel's `K` offsets, which count through it in row-major order.
    pub pair_counts: Counts,
    /// `[2, K, N]`: for each offset, the input rows in ascending order, and their output rows. The rest is -1.
    pub pairs: Pairs,
}

impl Device {
    /// Lists which input voxel feeds which output voxel at each offset of a sparse convolution's kernel, as spconv
    /// does, but always in the same order.
    ///
    /// `coords` is `[N, 1 + D]`: a batch index, then one to four axes. `spatial_shape` is the size of those axes.
    /// Memory follows the number of voxels, however large the grid.
    ///
    /// # Errors
    ///
    /// Fails, naming the argument, if a voxel is outside the grid or (by default) listed twice, if a list has the
    /// wrong length or a zero that makes no sense, or if the output grid would be empty.
    ///
    /// # Example: two neighbours on a line
    ///
    /// ```
    /// use anyops::{ConvKind, Device, PairsOptions, ndarray::array};
    ///
    /// let coords = array![[0, 4], [0, 5]];
    /// let kernel = PairsOptions::new(ConvKind::Submanifold, [3]);
    /// let found = Device::shared()?.indice_pairs(&coords, 1, &[10], kernel)?;
    /// assert_eq!(found.pair_counts, array![1, 2, 1]);
    /// assert_eq!(found.pairs, array![[[0, -1], [0, 1], [1, -1]], [[1, -1], [0, 1], [0, -1]]]);
    /// # Ok::<(), anyops::Error>(())
    /// ```
    pub fn indice_pairs(
        &self,
        coords: &ArrayRef2<i32>,
        batch_size: usize,
        spatial_shape: &[usize],
        options: impl Into<PairsOptions>,
    ) -> Result<PairsOutput> {
        let options = options.into();
        gpu::check_room_for_lists(self, coords.nrows(), &check(coords.shape(), batch_size, spatial_shape, &options)?)?;
        let found = self
            .run_alone(|recording| recording.indice_pairs(&self.upload(coords)?, batch_size, spatial_shape, options))?;
        Ok(PairsOutput {
            out_coords: found.out_coords.download_as()?,
            out_shape: found.out_shape,
            pair_counts: found.pair_counts.download_as()?,
            pairs: found.pairs.download_as()?,
        })
    }
}

type PairsTensors = PairsOutput<Tensor<i32>, Tensor<i32>, Tensor<i32>>;

impl Recording {
    /// Records [`Device::indice_pairs`]. The rows of `out_coords` are counted on the device, and it may be the
    /// `coords` of a later call in the same recording.
    pub fn indice_pairs(
        &mut self,
        coords: &Tensor<i32>,
        batch_size: usize,
        spatial_shape: &[usize],
        options: impl Into<PairsOptions>,
    ) -> Result<PairsTensors> {
        let (shape, rows) = self.accept_rows("coords", coords)?;
        let geometry = check(&shape, batch_size, spatial_shape, &options.into())?;
        gpu::check_room_for_lists(self.device(), rows.capacity, &geometry)?;
        gpu::indice_pairs(self, coords, rows, &geometry)
    }
}
