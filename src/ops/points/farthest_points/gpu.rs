//! A workgroup makes a cloud's picks, and skips the buckets that a pick cannot change: see `pick.wgsl`.

use std::cmp::Reverse;
use std::ops::Range;

use ndarray::Array2;

use crate::error::{Error, ErrorKind, Result};
use crate::fallible;
use crate::ops::points::clouds::Clouds;
use crate::ops::points::tree::spatial_order;
use crate::primitives::THREADS;
use crate::runtime::{Buffer, Kernel, Recording, Work, kernel};
use crate::tensor::Tensor;
use crate::wgsl::points::farthest_points::buckets::{BUCKETS_IN_GROUP, Params as PickParams};
use crate::wgsl::points::farthest_points::pick::{POINTS_IN_TURN, STEPS};
use crate::wgsl::points::farthest_points::tiny::{Params as TinyParams, TINY_CLOUD, TINY_SAMPLES};

const SMALLEST_BUCKET: usize = 16;
/// The host cannot know how much each pick changes. It allows this many steps for each pick, and on top of those
/// as many as this number of picks take that change every point. Real clouds take a few hundredths of that.
const ALLOWANCE: u64 = 512;

kernel!(TINY: TinyParams = "points/farthest_points/tiny");
kernel!(FILL_BUCKETS: PickParams = "points/farthest_points/fill_buckets");
kernel!(PICK: PickParams = "points/farthest_points/pick");

/// A cloud that gets a workgroup.
struct Job {
    rows: Range<usize>,
    samples: Range<usize>,
    bucket_size: usize,
    /// The loop iterations that it gets.
    steps: u64,
    /// Whether they do for any input.
    is_sure: bool,
}

impl Job {
    fn new([rows, samples]: [Range<usize>; 2]) -> Self {
        let bucket_size = rows.len().div_ceil(THREADS * BUCKETS_IN_GROUP).next_power_of_two().max(SMALLEST_BUCKET);
        let turns = rows.len() / POINTS_IN_TURN + 1;
        let chunks = rows.len() / (THREADS * bucket_size) + turns;
        let worst_pick = (2 * turns + 5 * chunks + 2 * (rows.len() + bucket_size).div_ceil(THREADS)) as u64;
        // Once a cloud is exhausted, each turn writes a workgroup's worth of repeats.
        let picks = samples.len().min(rows.len() + 2) as u64;
        let repeats = (2 * turns * samples.len().div_ceil(THREADS)) as u64;
        let (worst, allowed) = (picks * worst_pick, ALLOWANCE * (picks + worst_pick));
        Self { rows, samples, bucket_size, steps: worst.min(allowed) + repeats, is_sure: worst <= allowed }
    }
}

pub fn farthest_points(
    recording: &mut Recording,
    points: &Buffer,
    clouds: &Clouds,
    min_square_norm: f32,
) -> Result<Tensor<i32>> {
    let output = recording.output(&[clouds.queries()])?;
    if clouds.queries() == 0 {
        return Ok(output);
    }
    let (indices, table) = (output.whole("indices")?, clouds.upload(recording)?);
    let min_square_norm = if min_square_norm > 0.0 { min_square_norm } else { 0.0 };
    let is_tiny = |[rows, samples]: &[Range<usize>; 2]| rows.len() <= TINY_CLOUD && samples.len() <= TINY_SAMPLES;
    if clouds.iter().any(|cloud| is_tiny(&cloud)) {
        let gaps = recording.scratch("points", 4 * clouds.items())?;
        let count = clouds.count() as u32;
        recording.run_paced(clouds.count().div_ceil(THREADS), (4 * TINY_CLOUD * clouds.queries()) as u64, |first| {
            let tiny = TINY.with(TinyParams { clouds: count, first_workgroup: first, min_square_norm });
            tiny.read("clouds", &table).read("points", points).write("gaps", &gaps).write("indices", indices)
        })?;
    }
    let others = clouds.iter().filter(|cloud| !is_tiny(cloud) && !cloud[1].is_empty());
    let mut jobs = fallible::collect(others.map(Job::new))?;
    if !jobs.is_empty() {
        // Each dispatch then takes the first so many.
        jobs.sort_unstable_by_key(|job| Reverse(job.steps));
        let order = spatial_order(recording, (points, 3), (clouds, &table))?;
        let params = PickParams { min_square_norm, ..Default::default() };
        pick(recording, &jobs, params, [points, &order, indices], clouds.items())?;
    }
    Ok(output)
}

fn pick(
    recording: &mut Recording,
    jobs: &[Job],
    params: PickParams,
    [points, order, indices]: [&Buffer; 3],
    rows: usize,
) -> Result<()> {
    let mut bucket_count = 0;
    let table = fallible::collect(jobs.iter().map(|Job { rows, samples, bucket_size, .. }| {
        let first_bucket = bucket_count;
        bucket_count += rows.len().div_ceil(*bucket_size);
        [rows.start, rows.len(), samples.start, samples.len(), first_bucket, bucket_size.ilog2() as usize]
            .map(|word| word as i32)
    }))?;
    let table = recording.device().upload(&Array2::from(table))?;
    let table = table.whole("the table of counts")?;
    let (placed, buckets) = (recording.scratch("points", 12 * rows)?, recording.scratch("points", 32 * bucket_count)?);
    let progress = recording.scratch("the table of counts", 12 * jobs.len())?;
    let bind = |kernel: &'static Kernel<PickParams>, params| {
        let dispatch = kernel.with(params).read("jobs", table).read("points", points);
        dispatch.write("order", order).write("buckets", &buckets)
    };

    let params = PickParams { jobs: jobs.len() as u32, buckets: bucket_count as u32, ..params };
    recording.spend(rows, Work::Loads(32));
    bind(&FILL_BUCKETS, params).write("placed", &placed).run(recording, bucket_count.div_ceil(THREADS))?;

    let fault = jobs.iter().any(|job| !job.is_sure).then(|| recording.watch_rows(&progress, 0, |_, _| too_tangled()));
    for given in (0..jobs[0].steps).step_by(STEPS) {
        let going_on = |given| jobs.partition_point(|job| job.steps > given);
        let params = PickParams {
            jobs: going_on(given) as u32,
            later_jobs: going_on(given + STEPS as u64) as u32,
            is_resumed: (given > 0).into(),
            fault_slot: fault.map_or(0, |slot| slot.index()),
            ..params
        };
        let steps = jobs[0].steps.min(STEPS as u64);
        recording.spend(1, Work::LoneSteps(steps));
        let all_steps: u64 = jobs[..going_on(given)].iter().map(|job| job.steps.min(steps)).sum();
        recording.run_paced(going_on(given), 4 * THREADS as u64 * all_steps, |first_job| {
            let pick = bind(&PICK, PickParams { first_job, ..params }).read("placed", &placed);
            pick.write("progress", &progress).write("indices", indices)
        })?;
    }
    Ok(())
}

fn too_tangled() -> Error {
    Error::new(ErrorKind::TooLarge, "the picks among these points change too many distances, past the limit of work")
}
