//! ROIAlign is separable. One kernel lists, for each row and column of cells, the map rows or columns that it reads
//! and their weights. A second applies those taps to every channel.

use super::{RoiAlignOptions, Sizes, bad_batch_index};
use crate::element::Float;
use crate::error::Result;
use crate::primitives::{THREADS, transpose};
use crate::runtime::{Buffer, Dispatch, Kernel, Recording, kernel, params};
use crate::tensor::{Part, Tensor};

/// ROIs are taken in chunks whose taps fit this.
const TAP_BYTES: usize = 64 << 20;
/// WebGPU's default limit on each axis of an indirect dispatch, which cannot be folded.
const MAX_WORKGROUPS: usize = 65_535;
/// `LARGE_CELL` in `tables.wgsl`.
const LARGE_CELL: usize = 8192;
/// The most cells that `pool_pixels.wgsl` can stage in 16 KiB.
const MAX_TILE_CELLS: usize = 63;
const TILE_CHANNELS: usize = 64;

params! {
    struct RoiParams {
        batch: u32,
        channels: u32,
        height: u32,
        width: u32,
        rows: u32,
        columns: u32,
        spatial_scale: f32,
        sampling_ratio: u32,
        aligned: u32,
        pairs_per_cell: u32,
        first_roi: u32,
        rois: u32,
        first_output: u32,
        first_plane: u32,
        planes: u32,
        channel_stride: u32,
        pixel_stride: u32,
        fault_slot: u32,
        large_slot: u32,
        first_cell: u32,
        first_channel: u32,
    }
}

kernel!(TAPS: RoiParams = ["common/exact", "roi_align/tables", "roi_align/taps"]);
kernel!(POOL_PLANES: RoiParams = ["roi_align/tables", "roi_align/pool", "roi_align/pool_planes"] for Float);
kernel!(POOL_PIXELS: RoiParams = ["roi_align/tables", "roi_align/pool", "roi_align/pool_pixels"] for Float);
kernel!(COUNT_LARGE: RoiParams = ["roi_align/tables", "roi_align/count_large"]);
kernel!(POOL_LARGE: RoiParams = ["roi_align/tables", "roi_align/pool", "roi_align/pool_large"] for Float);

pub fn roi_align<T: Float>(
    recording: &mut Recording,
    features: &Tensor<T>,
    rois: &Tensor<f32>,
    sizes: &Sizes,
    options: &RoiAlignOptions,
) -> Result<Tensor<T>> {
    let output = recording.output(&sizes.output)?;
    if sizes.rois == 0 {
        return Ok(output);
    }
    let ([height, width], [rows, columns], batch) = (sizes.map, options.output_size, sizes.batch);
    let rois = rois.whole("rois")?;
    let fault = recording.watch_rows(rois, 5, move |row, roi| bad_batch_index(row, f32::from_bits(roi[0]), batch));
    let mut outputs = output.parts("one ROI's output (channels times output_size)", sizes.channels * rows * columns)?;
    if sizes.channels == 0 {
        // There is nothing to pool, but the batch indices are still checked.
        outputs[0].range = 0..sizes.rois;
    }
    let (maps, channels_last) = arrange_maps(recording, features, sizes)?;

    let sampling_ratio = options.sampling_ratio.max(0) as usize;
    let most_taps = sizes.map.map(|size| if sampling_ratio > 0 { size.min(2 * sampling_ratio) } else { size });
    let pairs_per_cell = most_taps[0].max(most_taps[1]).div_ceil(2);
    let params = RoiParams {
        batch: batch as u32,
        channels: sizes.channels as u32,
        height: height as u32,
        width: width as u32,
        rows: rows as u32,
        columns: columns as u32,
        spatial_scale: options.spatial_scale,
        sampling_ratio: sampling_ratio as u32,
        aligned: options.aligned.into(),
        pairs_per_cell: pairs_per_cell as u32,
        channel_stride: if channels_last { 1 } else { height * width } as u32,
        pixel_stride: if channels_last { sizes.channels } else { 1 } as u32,
        fault_slot: fault.index(),
        ..Default::default()
    };

    let tap_bytes_per_roi = 16 * pairs_per_cell * (rows + columns);
    let chunk = (TAP_BYTES.min(recording.device().buffer_limit()) / tap_bytes_per_roi).clamp(1, MAX_WORKGROUPS);
    for output in &outputs {
        for first in output.range.clone().step_by(chunk) {
            let may_be_large = most_taps[0] * most_taps[1] > LARGE_CELL;
            let params = RoiParams {
                first_roi: first as u32,
                rois: chunk.min(output.range.end - first) as u32,
                first_output: (first - output.range.start) as u32,
                large_slot: if may_be_large { recording.slots(1).index() } else { 0 },
                ..params
            };
            let tables = Tables::new(recording, rois, params)?;
            for maps in maps.iter().filter(|maps| !maps.range.is_empty()) {
                let params =
                    RoiParams { first_plane: maps.range.start as u32, planes: maps.range.len() as u32, ..params };
                let pooling = Pooling { tables: &tables, maps: &maps.buffer, output: &output.buffer, params };
                if channels_last && sizes.channels.is_multiple_of(4) {
                    pooling.by_pixels::<T>(recording)?;
                } else {
                    pooling.by_planes::<T>(recording)?;
                }
                if may_be_large {
                    pooling.large_cells::<T>(recording)?;
                }
            }
        }
    }
    Ok(output)
}

/// The parts of `features`, with ranges of planes, and whether they are channels-last.
///
/// Planes are transposed first if the ROIs have enough cells to pay for it.
fn arrange_maps<T: Float>(recording: &mut Recording, features: &Tensor<T>, sizes: &Sizes) -> Result<(Vec<Part>, bool)> {
    let (channels, pixels) = (sizes.channels, sizes.map[0] * sizes.map[1]);
    let mut parts = features.parts("one map of features", pixels)?;
    let cells = sizes.rois * sizes.output[2] * sizes.output[3];
    let is_worth_it = channels >= 16 && channels.is_multiple_of(4) && cells >= sizes.batch * pixels;
    if features.is_channels_last()
        || !is_worth_it
        || parts.iter().any(|part| !part.range.len().is_multiple_of(channels))
    {
        return Ok((parts, features.is_channels_last()));
    }
    for part in &mut parts {
        part.buffer = transpose::<T>(recording, &part.buffer, [part.range.len() / channels, channels, pixels])?;
    }
    Ok((parts, true))
}

/// The taps of a chunk of ROIs, laid out as `tables.wgsl` says.
struct Tables {
    headers: Buffer,
    taps: Buffer,
    large_rois: Buffer,
}

impl Tables {
    fn new(recording: &mut Recording, rois: &Buffer, params: RoiParams) -> Result<Self> {
        let (count, lines) = (params.rois as usize, (params.rows + params.columns) as usize);
        let what = "the sampling weights of one ROI (output_size times the side of features)";
        let taps = recording.scratch(what, 16 * count * lines * params.pairs_per_cell as usize)?;
        let headers = recording.scratch(what, 4 * count * (1 + lines))?;
        let large_rois = recording.scratch(what, 8 * count)?;
        let dispatch = TAPS.with(params).read(rois).write(&headers).write(&taps).write(&large_rois);
        dispatch.run(recording, (count * lines).div_ceil(THREADS))?;
        Ok(Self { headers, taps, large_rois })
    }
}

/// One chunk of ROIs on one part of the features.
struct Pooling<'a> {
    tables: &'a Tables,
    maps: &'a Buffer,
    output: &'a Buffer,
    params: RoiParams,
}

impl Pooling<'_> {
    fn bind<T: Float>(&self, kernel: &'static Kernel<RoiParams>, params: RoiParams) -> Dispatch<'_, RoiParams> {
        let Tables { headers, taps, .. } = self.tables;
        kernel.with(params).element::<T>().read(headers).read(taps).write(self.output).read(self.maps)
    }

    /// The numbers of ROIs, channels and cells.
    fn extents(&self) -> [usize; 3] {
        [self.params.rois, self.params.channels, self.params.rows * self.params.columns].map(|count| count as usize)
    }

    fn by_planes<T: Float>(&self, recording: &mut Recording) -> Result<()> {
        let [rois, channels, cells] = self.extents();
        self.bind::<T>(&POOL_PLANES, self.params)
            .run(recording, channels.div_ceil(4) * (rois * cells).div_ceil(THREADS))
    }

    fn by_pixels<T: Float>(&self, recording: &mut Recording) -> Result<()> {
        let [rois, channels, cells] = self.extents();
        let tiles = cells.div_ceil(MAX_TILE_CELLS);
        let dispatch = self.bind::<T>(&POOL_PIXELS, self.params).constant("TILE_CELLS", cells.div_ceil(tiles) as u32);
        dispatch.run(recording, rois * channels.div_ceil(TILE_CHANNELS) * tiles)
    }

    fn large_cells<T: Float>(&self, recording: &mut Recording) -> Result<()> {
        let [_, channels, cells] = self.extents();
        let starts = |count: usize| (0..count as u32).step_by(MAX_WORKGROUPS);
        for first_channel in starts(channels) {
            for first_cell in starts(cells) {
                let params = RoiParams { first_channel, first_cell, ..self.params };
                let counts = recording.scratch("workgroup counts", 12)?;
                COUNT_LARGE.with(params).write(&counts).run(recording, 1)?;
                self.bind::<T>(&POOL_LARGE, params).read(&self.tables.large_rois).run_indirect(recording, &counts)?;
            }
        }
        Ok(())
    }
}
