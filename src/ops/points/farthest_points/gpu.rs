//! A workgroup makes a cloud's picks, many in a round, and skips the buckets that they cannot change: see `pick.wgsl`.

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
use crate::wgsl::points::farthest_points::apply::POINTS_IN_TURN;
use crate::wgsl::points::farthest_points::buckets::Params as PickParams;
use crate::wgsl::points::farthest_points::choose::{CHOOSING_STEPS, CONTENDERS};
use crate::wgsl::points::farthest_points::tiny::{Params as TinyParams, TINY_CLOUD, TINY_SAMPLES};

const FEWEST_QUADS_IN_BUCKET: usize = 4;
/// Past so many, buckets grow for as long as a workgroup can take one at once.
const MANY_BUCKETS: usize = 1 << 12;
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
    /// The quads of points in a bucket, and the buckets in a group.
    bucket_size: usize,
    group_size: usize,
    /// The loop iterations that it gets.
    steps: u64,
    /// Whether they do for any input.
    is_sure: bool,
}

impl Job {
    fn new([rows, samples]: [Range<usize>; 2]) -> Self {
        let quads = rows.len().div_ceil(4);
        let bucket_size = quads.div_ceil(MANY_BUCKETS).next_power_of_two().clamp(FEWEST_QUADS_IN_BUCKET, THREADS);
        let group_size = quads.div_ceil(bucket_size * THREADS).next_power_of_two();
        // A round of one pick that changes every point. One of several picks takes no more for each.
        let turns = rows.len() / POINTS_IN_TURN + 1;
        let choosing = CHOOSING_STEPS + (CONTENDERS * bucket_size).div_ceil(THREADS);
        let worst_pick = (choosing + 2 * (3 * turns + 2 * group_size + (quads + bucket_size) / THREADS)) as u64;
        // Once a cloud is exhausted, each round writes a workgroup's worth of repeats.
        let picks = samples.len().min(rows.len() + 2) as u64;
        let repeats = (CHOOSING_STEPS * samples.len().div_ceil(THREADS)) as u64;
        let (worst, allowed) = (picks * worst_pick, ALLOWANCE * (picks + worst_pick));
        Self { rows, samples, bucket_size, group_size, steps: worst.min(allowed) + repeats, is_sure: worst <= allowed }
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
        pick(recording, &jobs, params, [points, &order, indices])?;
    }
    Ok(output)
}

fn pick(
    recording: &mut Recording,
    jobs: &[Job],
    params: PickParams,
    [points, order, indices]: [&Buffer; 3],
) -> Result<()> {
    let (mut quads, mut bucket_count) = (0, 0);
    let table = fallible::collect(jobs.iter().map(|Job { rows, samples, bucket_size, group_size, .. }| {
        let (first_quad, first_bucket) = (quads, bucket_count);
        quads += rows.len().div_ceil(4);
        bucket_count += rows.len().div_ceil(4 * bucket_size);
        let [bucket_shift, group_shift] = [bucket_size, group_size].map(|size| size.ilog2() as usize);
        [rows.start, rows.len(), samples.start, samples.len(), first_quad, first_bucket, bucket_shift, group_shift]
            .map(|word| word as i32)
    }))?;
    let table = recording.device().upload(&Array2::from(table))?;
    let table = table.whole("the table of counts")?;
    let (placed, standings) =
        (recording.scratch("points", 48 * quads.max(1))?, recording.scratch("points", 32 * quads.max(1))?);
    let buckets = recording.scratch("points", 32 * bucket_count.max(1))?;
    let progress = recording.scratch("the table of counts", 20 * jobs.len())?;
    let bind = |kernel: &'static Kernel<PickParams>, params| {
        let dispatch = kernel.with(params).read("jobs", table).read("points", points);
        dispatch.write("standings", &standings).write("buckets", &buckets)
    };

    // The turn in which they run out may be nearly as long again.
    let device = recording.device();
    let at_once = (device.most_items(Work::LoneSteps(4)).min(device.adapter().loop_budget()) * 3 / 4) as u64;
    let params = PickParams { jobs: jobs.len() as u32, buckets: bucket_count as u32, steps: at_once as u32, ..params };
    recording.spend(quads, Work::Loads(128));
    let fill = bind(&FILL_BUCKETS, params).read("order", order).write("placed", &placed);
    fill.run(recording, bucket_count.div_ceil(THREADS))?;

    let fault = jobs.iter().any(|job| !job.is_sure).then(|| recording.watch_rows(&progress, 0, |_, _| too_tangled()));
    for given in (0..jobs[0].steps).step_by(at_once as usize) {
        let going_on = |given| jobs.partition_point(|job| job.steps > given);
        let params = PickParams {
            jobs: going_on(given) as u32,
            later_jobs: going_on(given + at_once) as u32,
            is_resumed: (given > 0).into(),
            fault_slot: fault.map_or(0, |slot| slot.index()),
            ..params
        };
        let steps = jobs[0].steps.min(at_once);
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
