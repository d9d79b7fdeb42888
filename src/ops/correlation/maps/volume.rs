//! Building the volumes: each level is the product of `fmap1` with that level of `fmap2`.
//!
//! Averaging is linear, so pooling `fmap2` gives the same as pooling the volume.

use std::ops::Range;

use super::frames::Edge;
use super::options::Layout;
use crate::element::Float;
use crate::error::Result;
use crate::ops::correlation::lookup::slabs::upload_edges;
use crate::primitives::zeros;
use crate::runtime::{Recording, Work, kernel};
use crate::tensor::Tensor;
use crate::wgsl::correlation::maps::volume::{BLOCK, Params as VolumeParams};

kernel!(VOLUME: VolumeParams = "correlation/maps/volume");

/// Volumes of `V` from maps of `T`.
pub fn build<T: Float, V: Float>(recording: &mut Recording, layout: &Layout, edges: &[Edge]) -> Result<Vec<Tensor<V>>> {
    let shapes = layout.planes().map(|plane| layout.volume(edges.len(), plane));
    let image_pixels = layout.image_pixels();
    if edges.len() * image_pixels * layout.channels == 0 {
        return shapes.map(|shape| zeros(recording, &shape)).collect();
    }
    let volumes = shapes.map(|shape| recording.output(&shape)).collect::<Result<Vec<Tensor<V>>>>()?;
    let rows =
        edges.iter().map(Edge::indices).map(|[first, second, pooled]| [0, first, second, pooled].map(|at| at as u32));
    let table = upload_edges(recording, &rows.collect::<Vec<_>>())?;
    let is_half = size_of::<T>() == 2;
    for (level, (volume, [h, w])) in volumes.iter().zip(layout.planes()).enumerate() {
        let work = Work::Products((h * w).next_multiple_of(BLOCK) as u64 * layout.channels as u64);
        let most_pixels = (recording.device().most_items(work) / BLOCK).max(1) * BLOCK;
        for part in volume.parts("one plane of a volume", h * w)? {
            let mut start = part.range.start;
            while start < part.range.end {
                let (count, band) =
                    next_piece(edges, image_pixels, start..part.range.end.min(start.saturating_add(most_pixels)));
                let params = VolumeParams {
                    first_edge: (start / image_pixels) as u32,
                    edges: count as u32,
                    first_pixel: (start % image_pixels) as u32,
                    band: band as u32,
                    image_pixels: image_pixels as u32,
                    first_plane: (start - part.range.start) as u32,
                    plane_width: layout.plane[1] as u32,
                    plane_height: layout.plane[0] as u32,
                    cells: layout.cells() as u32,
                    depth: layout.channels as u32,
                    level: level as u32,
                    scale: layout.scale,
                };
                let lead = &edges[start / image_pixels];
                let product = VOLUME.with(params).element::<V>().constant("HALF", is_half);
                let product = product.constant("FEW_REGISTERS", recording.device().adapter().has_few_registers());
                let product = product.constant("HALF_SECOND", is_half && level == 0).read("edges", &table);
                let product = product
                    .read("fmap1", &lead.first.buffer)
                    .read("second", lead.holding_level(level))
                    .write("output", &part.buffer);
                recording.spend(count * band, work);
                product.run(recording, count * band.div_ceil(BLOCK) * (h * w).div_ceil(BLOCK))?;
                start += count * band;
            }
        }
    }
    Ok(volumes)
}

/// The start of `pixels` that one dispatch can take, as a number of edges and the pixels of each: either whole edges
/// in the same buffers, or some of one edge.
fn next_piece(edges: &[Edge], image_pixels: usize, pixels: Range<usize>) -> (usize, usize) {
    let (lead, skipped) = (pixels.start / image_pixels, pixels.start % image_pixels);
    if skipped > 0 || pixels.len() < image_pixels {
        return (1, pixels.len().min(image_pixels - skipped));
    }
    let whole = &edges[lead..pixels.end / image_pixels];
    (whole.iter().take_while(|edge| edge.buffers() == edges[lead].buffers()).count(), image_pixels)
}
