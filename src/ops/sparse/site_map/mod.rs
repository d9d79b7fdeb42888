pub mod cpu;
pub(super) mod gpu;
pub(super) mod order;

use std::fmt;

use self::gpu::{Plan, Table};
use super::geometry::{self, Geometry, MAX_VOXELS};
use super::indice_pairs::{ConvKind, Duplicates, PairsOptions};
use super::{Sites, SparseArray, SparseTensor, check_features};
use crate::element::Float;
use crate::error::Result;
use crate::runtime::{Device, Recording};
use crate::tensor::{Rows, Tensor};

/// The links that a kernel makes between input and output sites, on a device.
///
/// It is what spconv keeps under an `indice_key`: build it once, and give it to every layer with that kernel on those
/// sites, forward and backward. Clones share their memory.
#[derive(Clone)]
pub struct SiteMap {
    pub(super) ends: Ends<Tensor<i32>>,
    /// The input row of each output row, at each offset.
    pub(super) by_output: Table,
    /// The output row of each input row.
    pub(super) by_input: Table,
}

/// The sites at either end of a map.
#[derive(Clone, Debug)]
pub(super) struct Ends<Coords> {
    pub input: Sites<Coords>,
    pub output: Sites<Coords>,
    pub kernel_size: Vec<usize>,
}

impl<Coords: Clone> Ends<Coords> {
    fn new(sites: &Sites<Coords>, out_coords: Coords, geometry: &Geometry) -> Self {
        let input = sites.clone().duplicates(geometry.duplicates);
        let output = match geometry.kind {
            ConvKind::Submanifold => input.clone(),
            _ => Sites::new(out_coords, geometry.batch_size, geometry.out_shape()),
        };
        Self { input, output, kernel_size: geometry.axes.iter().map(|axis| axis.kernel).collect() }
    }

    fn exchanged(&self) -> Self {
        Self { input: self.output.clone(), output: self.input.clone(), kernel_size: self.kernel_size.clone() }
    }
}

impl SiteMap {
    /// The sites that a layer reads.
    pub fn input_sites(&self) -> &Sites<Tensor<i32>> {
        &self.ends.input
    }

    /// The sites that a layer writes, in the order of [`PairsOutput::out_coords`](crate::PairsOutput::out_coords).
    pub fn output_sites(&self) -> &Sites<Tensor<i32>> {
        &self.ends.output
    }

    /// The same links, from the output sites back to the input sites. Each keeps its offset.
    ///
    /// A convolution over it is spconv's `SparseInverseConv3d`. Nothing is computed or copied.
    pub fn inverse(&self) -> Self {
        Self { ends: self.ends.exchanged(), by_output: self.by_input.clone(), by_input: self.by_output.clone() }
    }
}

impl fmt::Debug for SiteMap {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SiteMap").field(&self.ends).finish()
    }
}

impl Device {
    /// Links sites to those that a kernel makes of them, for [`sparse_conv`](Self::sparse_conv) and
    /// [`sparse_max_pool`](Self::sparse_max_pool). The links are those of [`indice_pairs`](Self::indice_pairs), but
    /// they stay on the device.
    ///
    /// # Errors
    ///
    /// As for [`indice_pairs`](Self::indice_pairs).
    ///
    /// # Example: halving a line
    ///
    /// ```
    /// use anyops::{ConvKind, Device, PairsOptions, Sites, ndarray::array};
    ///
    /// let sites = Sites::new(array![[0, 7], [0, 2], [0, 3]], 1, [8]);
    /// let map = Device::shared()?.site_map(&sites, PairsOptions::new(ConvKind::Regular, [2]).stride([2]))?;
    /// assert_eq!(map.output_sites().download()?.coords(), array![[0, 1], [0, 3]]);
    /// assert_eq!(map.inverse().output_sites().spatial_shape(), [8]);
    /// # Ok::<(), anyops::Error>(())
    /// ```
    pub fn site_map(&self, sites: &Sites, options: impl Into<PairsOptions>) -> Result<SiteMap> {
        let (options, rows) = (options.into(), Rows { capacity: sites.coords().nrows(), slot: None });
        Plan::new(self, sites, rows, check(sites.coords().shape(), sites, &options)?)?;
        self.run_alone(|recording| recording.site_map(&self.upload_sites(sites)?, options))
    }

    /// The twin of [`Recording::accept_layer`] for an input that has yet to be uploaded.
    pub(super) fn check_layer<T: Float>(&self, input: &SparseArray<T>, map: &SiteMap) -> Result<Layer> {
        let [inputs, outputs] = self.record().accept_map(map, &input.sites)?;
        Ok(Layer { inputs, outputs, channels: check_features("features", input.features.shape(), inputs.capacity)? })
    }

    /// Uploads a layer's input. The map has its sites already.
    pub(super) fn upload_input<T: Float>(&self, input: &SparseArray<T>, map: &SiteMap) -> Result<SparseTensor<T>> {
        Ok(SparseTensor::new(map.ends.input.clone(), self.upload(&input.features)?))
    }
}

/// The sizes of a layer's call.
#[derive(Clone, Copy)]
pub(super) struct Layer {
    pub inputs: Rows,
    pub outputs: Rows,
    /// Those of the input.
    pub channels: usize,
}

impl Recording {
    /// Records [`Device::site_map`]. The output sites are counted on the device, so a whole backbone can be recorded
    /// without waiting.
    ///
    /// They get room for the most that there could be, unless [`PairsOptions::max_sites`] says less. That room does
    /// not compound: after any number of 3×3×3 kernels of stride 2, it is 8 rows for each of the first sites. Sites
    /// from a finished recording have their exact number of rows, so finishing one midway also saves room.
    pub fn site_map(&mut self, sites: &Sites<Tensor<i32>>, options: impl Into<PairsOptions>) -> Result<SiteMap> {
        self.begin_call("site_map");
        let (shape, rows) = self.accept_rows("coords", sites.coords())?;
        let plan = Plan::new(self.device(), sites, rows, check(&shape, sites, &options.into())?)?;
        gpu::site_map(self, sites, rows, plan)
    }

    /// Checks that `map` is usable here, and starts at the sites of `input`.
    pub(super) fn accept_layer<T: Float>(&mut self, input: &SparseTensor<T>, map: &SiteMap) -> Result<Layer> {
        let [inputs, outputs] = self.accept_map(map, &input.sites)?;
        Ok(Layer { inputs, outputs, channels: self.accept_features("features", &input.features, inputs)? })
    }

    /// Returns the rows of the map's input and of its output.
    fn accept_map<Coords>(&self, map: &SiteMap, input: &Sites<Coords>) -> Result<[Rows; 2]> {
        self.accept("map", &map.by_output.tensor)?;
        let (_, inputs) = self.accept_rows("map", map.ends.input.coords())?;
        let (_, outputs) = self.accept_rows("map", map.ends.output.coords())?;
        map.ends.input.check_same_grid(input)?;
        Ok([inputs, outputs])
    }
}

pub(super) fn check<Coords>(coords: &[usize], sites: &Sites<Coords>, options: &PairsOptions) -> Result<Geometry> {
    let mut geometry = geometry::check(coords, sites.batch_size(), sites.spatial_shape(), options)?;
    if sites.duplicates == Duplicates::First {
        geometry.duplicates = Duplicates::First;
    }
    // The output sites are the next layer's input.
    geometry.max_sites = geometry.max_sites.min(MAX_VOXELS);
    Ok(geometry)
}
