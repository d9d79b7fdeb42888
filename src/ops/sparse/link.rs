//! The site map of a described call, and the sites and features that go with it.

use std::borrow::Cow;
use std::sync::Arc;

use ndarray::Ix2;

use super::arguments::sites;
use super::geometry::Geometry;
use super::indice_pairs::PairsOptions;
use super::indice_pairs::gpu::check_room;
use super::indice_pairs::hash::Trust;
use super::site_map::{self, SiteMap, cpu};
use super::{Sites, SparseArray, SparseTensor};
use crate::error::Result;
use crate::op::*;
use crate::runtime::{Device, Recording};
use crate::tensor::Tensor;

pub fn check_map(call: &Call, device: Option<&Device>, kernel: &PairsOptions) -> Result<Geometry> {
    let geometry = site_map::check(call.shape("coords"), &sites(call, ())?, kernel)?;
    device.map_or(Ok(()), |device| check_room(device, call.shape("coords")[0], &geometry, Trust::Valid))?;
    Ok(geometry)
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
            finish(recording.take())?;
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
