//! The checked input voxels, and the parameters of every kernel that walks their links.

use super::{ConvKind, Duplicates};
use crate::error::Result;
use crate::ops::sparse::geometry::{Axis, Geometry, MAX_AXES, duplicate_voxel};
use crate::primitives::{HashGrid, HashParams};
use crate::runtime::{Buffer, Device, Dispatch, Kernel, Recording, Work};
use crate::tensor::Rows;
pub use crate::wgsl::sparse::indice_pairs::sites::Params as SiteParams;
use crate::wgsl::sparse::indice_pairs::sites::{SKIPS_DUPLICATES, TRANSPOSED};

/// A step of a row takes a few loads from anywhere, which are worth this many in a row.
const STEP_LOADS: u64 = 16;

/// What the caller knows about the rows of `coords`.
#[derive(Clone, Copy, PartialEq)]
pub enum Trust {
    /// Nothing, so they are checked.
    Unchecked,
    /// They are distinct and in the grid.
    Valid,
}

impl Trust {
    /// Only a submanifold kernel looks valid voxels up.
    fn needs_hash(self, geometry: &Geometry) -> bool {
        self != Self::Valid || geometry.kind == ConvKind::Submanifold
    }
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
    pub sieve: Buffer,
    pub geometry: &'a Geometry,
    pub params: SiteParams,
}

/// The most links that one voxel has.
pub fn steps(geometry: &Geometry) -> usize {
    geometry.axes.iter().map(|axis| Taps::of(axis, geometry.kind).reach).product()
}

impl<'a> Voxels<'a> {
    pub fn check_room(device: &Device, rows: usize, geometry: &Geometry, trust: Trust) -> Result<()> {
        device.check_fits("coords", &[4, rows, 1 + geometry.axes.len()])?;
        device.check_fits(
            "the hash of coords",
            &[4, if trust.needs_hash(geometry) { HashGrid::slots(device, rows) } else { 0 }],
        )
    }

    pub fn hash(
        recording: &mut Recording,
        coords: &'a Buffer,
        rows: Rows,
        geometry: &'a Geometry,
        trust: Trust,
    ) -> Result<Self> {
        // Axes that the call lacks have one cell and one tap.
        let unused = Axis { size: 1, out_size: 1, kernel: 1, stride: 1, padding: 0, dilation: 1 };
        let axes: [_; MAX_AXES] = std::array::from_fn(|at| geometry.axes.get(at).copied().unwrap_or(unused));
        let taps = axes.each_ref().map(|axis| Taps::of(axis, geometry.kind));
        let of_axes = |field: fn(&Axis) -> usize| axes.each_ref().map(|axis| field(axis) as u32);
        let of_taps = |field: fn(&Taps) -> usize| taps.each_ref().map(|taps| field(taps) as u32);
        let sizes: Vec<_> = geometry.axes.iter().map(|axis| axis.size).collect();
        let has_sieve = (geometry.kind == ConvKind::Submanifold && geometry.offsets > 1).into();
        let grid = HashParams { has_sieve, ..HashParams::new(recording.device(), rows, geometry.batch_size, &sizes) };
        let is_checked = trust == Trust::Unchecked;
        let skips_duplicates = is_checked && geometry.duplicates == Duplicates::First;
        let flags = [(TRANSPOSED, geometry.kind == ConvKind::Transposed), (SKIPS_DUPLICATES, skips_duplicates)];
        let params = SiteParams {
            grid,
            out_sizes: of_axes(|axis| axis.out_size),
            kernel: of_axes(|axis| axis.kernel),
            stride: of_axes(|axis| axis.stride),
            padding: of_axes(|axis| axis.padding),
            dilation: of_axes(|axis| axis.dilation),
            reach: of_taps(|taps| taps.reach),
            tap_step: of_taps(|taps| taps.tap_step),
            site_step: taps.each_ref().map(|taps| taps.site_step),
            inverse: of_taps(|taps| taps.inverse),
            flags: flags.into_iter().filter_map(|(flag, is_set)| is_set.then_some(flag as u32)).sum(),
            steps: of_taps(|taps| taps.reach).iter().product(),
            ..Default::default()
        };

        if !trust.needs_hash(geometry) {
            return Ok(Self { coords, hash: coords.clone(), sieve: coords.clone(), geometry, params });
        }
        let (columns, described) = (1 + sizes.len(), geometry.clone());
        let outside = move |row, voxel: &[u32]| described.outside_grid(row, bytemuck::cast_slice(voxel));
        let duplicate = |row, voxel: &[u32]| duplicate_voxel(row, bytemuck::cast_slice(voxel));
        let faults = [
            is_checked.then(|| recording.watch_rows(coords, columns, outside)),
            (is_checked && !skips_duplicates).then(|| recording.watch_rows(coords, columns, duplicate)),
        ];
        let HashGrid { slots: hash, sieve, .. } = HashGrid::new(recording, coords, grid, faults)?;
        Ok(Self { coords, hash, sieve, geometry, params })
    }

    pub fn bind(&self, kernel: &'static Kernel<SiteParams>, params: SiteParams) -> Dispatch<'_, SiteParams> {
        self.bind_for_any_axes(kernel, params).constant("AXES", params.grid.axes)
    }

    pub fn bind_for_any_axes(
        &self,
        kernel: &'static Kernel<SiteParams>,
        params: SiteParams,
    ) -> Dispatch<'_, SiteParams> {
        kernel.with(params).read("coords", self.coords).read("slots", &self.hash)
    }
}

/// Runs a kernel in which each of a workgroup's `threads` invocations takes `steps_per_thread` of one row's `steps`.
/// See `share_of` in `links.wgsl`.
pub fn for_rows<'a>(
    recording: &mut Recording,
    params: SiteParams,
    threads: usize,
    dispatch: impl Fn(SiteParams) -> Dispatch<'a, SiteParams>,
) -> Result<()> {
    let shares = params.steps.div_ceil(params.steps_per_thread) as usize;
    let work = Work::Loads(u64::from(params.steps) * STEP_LOADS);
    recording.in_pieces(0..params.grid.rows as usize, (threads, work), |recording, rows| {
        let params = SiteParams { first_row: rows.start as u32, count: rows.end as u32, ..params };
        dispatch(params).run(recording, rows.len().div_ceil(threads) * shares)
    })
}

#[cfg(test)]
mod tests {
    use ndarray::Array2;

    use crate::primitives::HASH_SEED;
    use crate::{ConvKind, Device, Duplicates, ErrorKind, PairsOptions, cpu};

    const SHAPE: [usize; 2] = [1 << 20, i32::MAX as usize];

    /// Voxels that all have the same hash, which only someone who knows the seed can choose.
    fn colliding(count: usize) -> Array2<i32> {
        let stir = |hash: u32, value| {
            let mixed = hash.wrapping_add(value).wrapping_mul(0x9e37_79b1);
            mixed ^ (mixed >> 15)
        };
        let voxels = (0..).map(|y| [0, y as i32, stir(stir(*HASH_SEED, 0), y).wrapping_neg() as i32]);
        Array2::from(voxels.filter(|voxel| (0..i32::MAX).contains(&voxel[2])).take(count).collect::<Vec<_>>())
    }

    #[test]
    fn keys_that_all_collide_get_right_answers_and_past_the_limit_an_error() {
        let device = Device::shared().unwrap();
        for kind in [ConvKind::Submanifold, ConvKind::Regular] {
            let kernel = PairsOptions::new(kind, [3, 3]).duplicates(Duplicates::First);
            let coords = colliding(1024);
            let found = device.indice_pairs(&coords, 1, &SHAPE, kernel.clone()).unwrap();
            assert!(found == cpu::indice_pairs(&coords, 1, &SHAPE, kernel.clone()).unwrap());

            let error = device.indice_pairs(&colliding(3000), 1, &SHAPE, kernel).unwrap_err();
            assert!(error.kind() == ErrorKind::TooLarge && error.to_string().contains("collides"), "{error}");
        }
    }
}
