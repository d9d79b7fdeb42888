//! The gradient of the maps, without atomics: samples are sorted by cell, and each cell gathers from those around it.

use super::maps::invocations;
use crate::element::Float;
use crate::error::Result;
use crate::primitives::Groups;
use crate::runtime::{Buffer, Device, Dispatch, Kernel, Params, Recording};
use crate::wgsl::MapsParams;
pub use crate::wgsl::deformable::spread::blocks::Params as BlocksParams;
use crate::wgsl::deformable::spread::blocks::TIER_BITS;

/// A sample's four weights, and likewise one quad of gradients.
pub const QUAD_BYTES: usize = 16;

/// The samples of a batch, by cell.
pub struct Spread {
    groups: Groups,
    shares: Buffer,
}

/// Where a batch's gradient goes.
pub struct Gradient<'a> {
    pub buffer: &'a Buffer,
    pub first_element: u32,
    /// In elements: from one image, cell and channel to the next.
    pub steps: [usize; 3],
    pub levels: &'a Buffer,
}

impl Spread {
    /// `samples` and `keys` are those of one image. A key is a cell of a head.
    pub fn check_room(device: &Device, samples: usize, keys: usize) -> Result<()> {
        device.check_fits("one image's samples in the backward pass", &[QUAD_BYTES, samples])?;
        device.check_fits("one image's cells in the backward pass", &[4, keys.saturating_add(1)])
    }

    pub fn most_images(device: &Device, samples: usize, keys: usize) -> usize {
        (device.buffer_limit() / QUAD_BYTES / samples).min((device.buffer_limit() / 4 - 1) / keys)
    }

    /// `list` is a client of `list.wgsl`, whose own buffers are added here.
    pub fn sort<'a, P: Params>(
        recording: &mut Recording,
        maps: MapsParams,
        list: impl Fn(MapsParams) -> Dispatch<'a, P>,
    ) -> Result<Self> {
        let (what, samples) = ("the samples", maps.samples as usize);
        let (entries, shares) = (recording.scratch(what, 8 * samples)?, recording.scratch(what, QUAD_BYTES * samples)?);
        maps.run(recording, invocations(samples, 16), |maps| {
            list(maps).write("entries", &entries).write("shares", &shares)
        })?;
        Ok(Self { groups: Groups::by_short_key(recording, what, (entries, samples), keys(maps))?, shares })
    }

    /// Writes the quads that `maps` names. The kernels are clients of `sum_blocks.wgsl` and `gather.wgsl`, and
    /// `with_rows` gives them what their `load_row` needs.
    pub fn gather<'a, T: Float>(
        &self,
        recording: &mut Recording,
        maps: MapsParams,
        [sum_blocks, gather]: [&'static Kernel<BlocksParams>; 2],
        with_rows: impl Fn(Dispatch<'a, BlocksParams>) -> Dispatch<'a, BlocksParams>,
        gradient: &Gradient<'_>,
    ) -> Result<()> {
        let (samples, quads) = (maps.samples as usize, maps.quads as usize);
        let blocks = [1, 2, 3, 4].map(|tier| samples >> (tier * TIER_BITS));
        let params = BlocksParams {
            maps,
            tier_starts: [0, 1, 2, 3].map(|tiers| blocks[..tiers].iter().sum::<usize>() as u32),
            steps: gradient.steps.map(|step| step as u32),
            first_output: gradient.first_element,
            tier: 0,
        };
        let bytes = 4 * QUAD_BYTES * quads * blocks.iter().sum::<usize>();
        let sums = recording.scratch("the sums of crowded samples", bytes.max(QUAD_BYTES))?;
        let bound = |kernel: &'static Kernel<_>, params| {
            self.groups.bind(with_rows(kernel.with(params))).read("shares", &self.shares)
        };
        for (tier, blocks) in (1..).zip(blocks) {
            maps.run(recording, invocations(blocks * quads, 10 << TIER_BITS), |maps| {
                bound(sum_blocks, BlocksParams { maps, tier, ..params }).write("block_sums", &sums)
            })?;
        }
        // Blocks bound what a cell loads, however many samples it has.
        let loads = 16 + 24 * samples.div_ceil(keys(maps)).min(8 << TIER_BITS);
        maps.run(recording, invocations(keys(maps) * quads, loads), |maps| {
            let gather = bound(gather, BlocksParams { maps, ..params }).element::<T>().read("block_sums", &sums);
            gather.read("levels", gradient.levels).write("output", gradient.buffer)
        })
    }
}

fn keys(maps: MapsParams) -> usize {
    (maps.images * maps.heads * maps.cells) as usize
}
