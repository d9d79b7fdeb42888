//! The hash of the input voxels, and the parameters of every kernel that walks their links.

use std::hash::{BuildHasher, RandomState};
use std::sync::LazyLock;

use super::geometry::{Axis, Geometry, MAX_AXES, duplicate_voxel};
use super::{ConvKind, Duplicates};
use crate::error::{Error, ErrorKind, Result};
use crate::primitives::{NONE, THREADS, fill};
use crate::runtime::{Buffer, Dispatch, Kernel, Recording, kernel, params};
use crate::tensor::Rows;

/// Unknown in advance, so that no input can be made to collide. The answers do not depend on it.
static HASH_SEED: LazyLock<u32> = LazyLock::new(|| RandomState::new().hash_one(0) as u32);

params! {
    pub struct SiteParams {
        sizes: [u32; 4],
        out_sizes: [u32; 4],
        kernel: [u32; 4],
        stride: [u32; 4],
        padding: [u32; 4],
        dilation: [u32; 4],
        reach: [u32; 4],
        tap_step: [u32; 4],
        site_step: [u32; 4],
        inverse: [u32; 4],
        key_weights: [u32; 4],
        key_batch_weight: u32,
        batch_size: u32,
        rows: u32,
        rows_slot: u32,
        axes: u32,
        flags: u32,
        hash_seed: u32,
        hash_mask: u32,
        fault_slot: u32,
        steps: u32,
        steps_per_thread: u32,
        first_offset: u32,
        offsets: u32,
        first_out_row: u32,
        out_rows: u32,
        out_rows_slot: u32,
        count: u32,
        is_first_key: u32,
        segments: u32,
        items: u32,
    }
}

kernel!(INSERT: SiteParams = ["indice_pairs/sites", "indice_pairs/insert"]);

/// What the caller knows about the rows of `coords`.
#[derive(Clone, Copy, PartialEq)]
pub enum Trust {
    /// Nothing, so they are checked.
    Unchecked,
    /// They are distinct and in the grid.
    Valid,
    /// Rows outside the grid are meant to be passed over, and so are duplicates.
    Unfiltered,
}

/// Which of an axis's taps can link one input position: every `tap_step`th, `reach` in all. See `links.wgsl`.
struct Taps {
    reach: usize,
    tap_step: usize,
    site_step: u32,
    inverse: usize,
}

impl Taps {
    fn of(axis: &Axis, kind: ConvKind) -> Self {
        if kind == ConvKind::Transposed {
            return Self { reach: axis.kernel, tap_step: 1, site_step: axis.dilation as u32, inverse: 0 };
        }
        let (mut common, mut rest) = (axis.stride, axis.dilation);
        while rest != 0 {
            (common, rest) = (rest, common % rest);
        }
        let (tap_step, site_step) = (axis.stride / common, axis.dilation / common);
        let inverse = (0..tap_step).find(|factor| factor * (site_step % tap_step) % tap_step == 1).unwrap_or(0);
        Self { reach: axis.kernel.div_ceil(tap_step), tap_step, site_step: (site_step as u32).wrapping_neg(), inverse }
    }
}

/// Checked input voxels, and their hash.
pub struct Voxels<'a> {
    pub coords: &'a Buffer,
    hash: Buffer,
    pub geometry: &'a Geometry,
    pub params: SiteParams,
}

impl<'a> Voxels<'a> {
    pub fn hash(
        recording: &mut Recording,
        coords: &'a Buffer,
        rows: Rows,
        geometry: &'a Geometry,
        trust: Trust,
    ) -> Result<Self> {
        let (columns, described) = (1 + geometry.axes.len(), geometry.clone());
        let fault = recording.slots(0);
        if trust == Trust::Unchecked {
            recording.watch_rows(coords, columns, move |row, voxel| {
                described.outside_grid(row, bytemuck::cast_slice(voxel))
            });
            recording.watch_rows(coords, columns, |row, voxel| duplicate_voxel(row, bytemuck::cast_slice(voxel)));
        } else {
            recording.slots(2);
        }
        recording.watch_rows(coords, columns, |row, _| {
            Error::new(ErrorKind::TooLarge, format_args!("coords: row {row} collides with too many others in the hash"))
        });

        // Axes that the call lacks have one cell and one tap.
        let unused = Axis { size: 1, out_size: 1, kernel: 1, stride: 1, padding: 0, dilation: 1 };
        let axes: [_; MAX_AXES] = std::array::from_fn(|at| geometry.axes.get(at).copied().unwrap_or(unused));
        let taps = axes.each_ref().map(|axis| Taps::of(axis, geometry.kind));
        let of_axes = |field: fn(&Axis) -> usize| axes.each_ref().map(|axis| field(axis) as u32);
        let of_taps = |field: fn(&Taps) -> usize| taps.each_ref().map(|taps| field(taps) as u32);
        let slots = (2 * rows.capacity).next_power_of_two().max(4);
        let skips_duplicates = geometry.duplicates == Duplicates::First && trust != Trust::Valid;
        let params = SiteParams {
            sizes: of_axes(|axis| axis.size),
            out_sizes: of_axes(|axis| axis.out_size),
            kernel: of_axes(|axis| axis.kernel),
            stride: of_axes(|axis| axis.stride),
            padding: of_axes(|axis| axis.padding),
            dilation: of_axes(|axis| axis.dilation),
            reach: of_taps(|taps| taps.reach),
            tap_step: of_taps(|taps| taps.tap_step),
            site_step: taps.each_ref().map(|taps| taps.site_step),
            inverse: of_taps(|taps| taps.inverse),
            batch_size: geometry.batch_size as u32,
            rows: rows.capacity as u32,
            rows_slot: rows.slot_index(),
            axes: geometry.axes.len() as u32,
            flags: u32::from(geometry.kind == ConvKind::Transposed) | u32::from(skips_duplicates) << 1,
            hash_seed: *HASH_SEED,
            hash_mask: slots as u32 - 1,
            fault_slot: fault.index(),
            steps: of_taps(|taps| taps.reach).iter().product(),
            ..Default::default()
        };

        // Only a submanifold kernel looks valid voxels up.
        if trust == Trust::Valid && geometry.kind != ConvKind::Submanifold {
            return Ok(Self { coords, hash: coords.clone(), geometry, params });
        }
        let hash = recording.scratch("the hash of coords", 4 * slots)?;
        fill(recording, &hash, 0..slots, NONE)?;
        let insert = INSERT.with(params).constant("AXES", params.axes).read(coords).write(&hash);
        insert.run(recording, rows.capacity.div_ceil(THREADS))?;
        Ok(Self { coords, hash, geometry, params })
    }

    pub fn bind(&self, kernel: &'static Kernel<SiteParams>, params: SiteParams) -> Dispatch<'_, SiteParams> {
        self.bind_for_any_axes(kernel, params).constant("AXES", params.axes)
    }

    pub fn bind_for_any_axes(
        &self,
        kernel: &'static Kernel<SiteParams>,
        params: SiteParams,
    ) -> Dispatch<'_, SiteParams> {
        kernel.with(params).read(self.coords).read(&self.hash)
    }

    /// Shares `steps` steps of each row among invocations. Returns the parameters and the number of workgroups.
    pub fn share_steps(&self, params: SiteParams, steps: usize) -> (SiteParams, usize) {
        /// Enough invocations to fill a large GPU. With fewer rows, each takes fewer steps.
        const BUSY: usize = 1 << 16;
        let rows = params.rows as usize;
        let shares = steps.min(BUSY.div_ceil(rows)).max(steps.div_ceil(32));
        let steps_per_thread = steps.div_ceil(shares);
        let params = SiteParams { steps: steps as u32, steps_per_thread: steps_per_thread as u32, ..params };
        (params, rows.div_ceil(THREADS) * steps.div_ceil(steps_per_thread))
    }
}
