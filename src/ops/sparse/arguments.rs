//! What the descriptions of the sparse ops share: their sites, their kernel, and the site map between those.

use std::borrow::Cow;
use std::sync::Arc;

use ndarray::{Array2, Ix2};

use super::indice_pairs::geometry::{Geometry, output_side};
use super::indice_pairs::gpu::check_room;
use super::indice_pairs::hash::Trust;
use super::indice_pairs::{ConvKind, Duplicates, PairsOptions};
use super::site_map::{self, SiteMap, cpu};
use super::{Sites, SparseArray, SparseTensor};
use crate::error::Result;
use crate::op::*;
use crate::runtime::{Device, Recording};
use crate::tensor::Tensor;

pub const FEATURES: Input = input("features", Role::Features).learned();
pub const COORDS: Input = input("coords", Role::Integers);
/// It belongs to `coords`.
pub const MEMO: Input = input("memo", Role::Memo).optional().unlisted();

pub const BATCH_SIZE: Opt = Opt { is_symbolic: true, ..int("batch_size") };
pub const SPATIAL_SHAPE: Opt = Opt { is_symbolic: true, ..ints("spatial_shape") };
pub const DUPLICATES: Opt = word("duplicates", &["error", "first"]).or_first();
pub const KERNEL_SIZE: Opt = ints("kernel_size");
pub const STRIDE: Opt = ints("stride").or(1.0);
pub const PADDING: Opt = ints("padding").or(0.0);
pub const DILATION: Opt = ints("dilation").or(1.0);
pub const KIND: Opt = word("kind", &["submanifold", "regular", "transposed"]);
pub const OUTPUT_PADDING: Opt = ints("output_padding").or(0.0);
pub const MAX_SITES: Opt = int("max_sites").optional().listing(Listing::Unlisted);

pub const OUTPUT: Output = output("output", Like::Input("features")).gradient("grad_output");
pub const OUT_COORDS: Output = output("out_coords", Like::Integers);
/// It belongs to `out_coords`.
pub const OUT_MEMO: Output = output("out_memo", Like::Memo).listing(Listing::Unlisted);

/// The call's grid, around some coordinates.
pub fn sites<Coords>(call: &Call, coords: Coords) -> Result<Sites<Coords>> {
    let axes = call.shape("coords").get(1).map_or(1, |columns| columns.clamp(&2, &9) - 1);
    let is_first = call.option::<&str>("duplicates")? == "first";
    let sites = Sites::new(coords, call.option("batch_size")?, call.per_axis("spatial_shape", axes)?);
    Ok(sites.duplicates(if is_first { Duplicates::First } else { Duplicates::Error }))
}

pub fn axes(call: &Call) -> Result<usize> {
    Ok(sites(call, ())?.spatial_shape().len())
}

pub fn kind(call: &Call) -> Result<ConvKind> {
    Ok(match call.option("kind")? {
        "submanifold" => ConvKind::Submanifold,
        "regular" => ConvKind::Regular,
        _ => ConvKind::Transposed,
    })
}

pub fn kernel(call: &Call, kind: ConvKind, size: Vec<usize>) -> Result<PairsOptions> {
    let grid = sites(call, ())?;
    let per_axis = |name| call.per_axis(name, grid.spatial_shape().len());
    let kernel = PairsOptions::new(kind, size).duplicates(grid.duplicates);
    let kernel = kernel.stride(per_axis("stride")?).padding(per_axis("padding")?).dilation(per_axis("dilation")?);
    let kernel = if kind == ConvKind::Transposed { kernel.output_padding(per_axis("output_padding")?) } else { kernel };
    call.set(kernel, "max_sites", PairsOptions::max_sites)
}

pub fn check_map(call: &Call, device: Option<&Device>, kernel: &PairsOptions) -> Result<Geometry> {
    let geometry = site_map::check(call.shape("coords"), &sites(call, ())?, kernel)?;
    device.map_or(Ok(()), |device| check_room(device, call.shape("coords")[0], &geometry, Trust::Valid))?;
    Ok(geometry)
}

/// The length of an axis of the output's grid, for each kind, as a formula in the names of the options.
pub fn output_sides() -> [(&'static str, String); 3] {
    let names = ["spatial_shape", "kernel_size", "stride", "padding", "dilation", "output_padding"];
    [("submanifold", ConvKind::Submanifold), ("regular", ConvKind::Regular), ("transposed", ConvKind::Transposed)]
        .map(|(name, kind)| (name, output_side(kind, names.map(Size::unknown)).formula))
}

/// A site map, as a memo keeps it.
pub struct Link {
    kernel: PairsOptions,
    on_host: Option<cpu::SiteMap>,
    on_device: Option<SiteMap>,
    /// The memo of the map's output sites.
    pub after: Memo,
}

/// The map of a kernel on the call's sites: the memo's if it has one that can be used here, and else a new one.
pub fn link(run: &mut Run<'_>, kernel: PairsOptions) -> Result<Arc<Link>> {
    let memo = run.state::<Memo>("memo")?.cloned().unwrap_or_default();
    let is_on_host = run.recording.is_none();
    let is_alike = |link: &Link| link.kernel == kernel && link.on_host.is_some() == is_on_host;
    let is_here = |(map, recording): (&SiteMap, &Recording)| recording.accept("map", &map.by_output.tensor).is_ok();
    let is_usable = |link: &Link| link.on_device.as_ref().zip(run.recording.as_deref()).is_none_or(is_here);
    if let Some(link) = memo.find(|link| is_alike(link) && is_usable(link)) {
        return Ok(link);
    }
    run.steps.push("site_map");
    let mut link = Link { kernel: kernel.clone(), on_host: None, on_device: None, after: Memo::default() };
    let known = known_sites(run)?;
    if let Some(recording) = &mut run.recording {
        let map = recording.site_map(&Tensors(run.inputs).sites(run.call, &known)?, kernel.clone())?;
        let (_, rows) = recording.accept_rows("out_coords", map.output_sites().coords())?;
        // With the new sites counted, the layer takes room for those alone.
        if let Some(finish) = run.finish.filter(|_| rows.slot.is_some()) {
            let next = recording.device().record();
            finish(std::mem::replace(*recording, next))?;
        }
        link.after.keep(Arc::new(map.output_sites().clone()), |_| true);
        link.on_device = Some(map);
    } else {
        link.on_host = Some(cpu::site_map(&Arrays(run.inputs).sites(run.call, &known)?, kernel.clone())?);
    }
    let link = Arc::new(link);
    memo.keep(link.clone(), is_alike);
    Ok(link)
}

type KnownSites = Option<Arc<Sites<Tensor<i32>>>>;

/// The call's sites as the op that made them left them, in which form they need no checking.
pub fn known_sites(run: &Run<'_>) -> Result<KnownSites> {
    let found = run.state::<Memo>("memo")?.zip(run.recording.as_deref());
    Ok(found.and_then(|(memo, recording)| {
        memo.find(|sites: &Sites<Tensor<i32>>| recording.accept_rows("coords", sites.coords()).is_ok())
    }))
}

impl Arrays<'_> {
    pub fn sites(&self, call: &Call, _: &KnownSites) -> Result<Sites> {
        sites(call, self.owned::<i32, Ix2>("coords")?)
    }

    pub fn map<'l>(&self, link: &'l Link, is_inverse: bool) -> Cow<'l, cpu::SiteMap> {
        let map = link.on_host.as_ref().expect("a link is made where its call runs");
        if is_inverse { Cow::Owned(map.inverse()) } else { Cow::Borrowed(map) }
    }

    pub fn features_on<T: Feature>(&self, sites: &Sites) -> Result<SparseArray<T>> {
        Ok(SparseArray::new(sites.clone(), self.owned("features")?))
    }
}

impl Tensors<'_> {
    pub fn sites(&self, call: &Call, known: &KnownSites) -> Result<Sites<Tensor<i32>>> {
        known.as_deref().cloned().map_or_else(|| sites(call, self.owned::<i32, Ix2>("coords")?), Ok)
    }

    pub fn map<'l>(&self, link: &'l Link, is_inverse: bool) -> Cow<'l, SiteMap> {
        let map = link.on_device.as_ref().expect("a link is made where its call runs");
        if is_inverse { Cow::Owned(map.inverse()) } else { Cow::Borrowed(map) }
    }

    pub fn features_on<T: Feature>(&self, sites: &Sites<Tensor<i32>>) -> Result<SparseTensor<T>> {
        Ok(SparseTensor::new(sites.clone(), self.owned::<T, Ix2>("features")?))
    }
}

/// What a layer gives.
pub fn layer_outputs(
    link: &Link,
    features: impl Into<Value<'static>>,
    sites: Sites<impl Into<Value<'static>>>,
) -> Values<'static> {
    outputs!["output": features.into(), "out_coords": sites.coords.into(), "out_memo": Value::state(link.after.clone())]
}

/// About a quarter of the cells of two small grids, in no order, with the options of those grids.
pub fn sample_sites(draw: &mut Draw) -> (Sample, usize) {
    let cells = ndarray::indices((2, 6, 8, 10)).into_iter().map(|cell| (draw.unit(), <[usize; 4]>::from(cell)));
    let mut cells: Vec<_> = cells.filter(|&(key, _)| key < 0.25).collect();
    cells.sort_by(|a, b| a.0.total_cmp(&b.0));
    let coords = Array2::from_shape_fn((cells.len(), 4), |(row, axis)| cells[row].1[axis] as i32);
    let grid = Sample::default().input("coords", coords).option("batch_size", 2).option("spatial_shape", [6, 8, 10]);
    (grid, cells.len())
}
