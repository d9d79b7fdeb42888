//! The host's side of a call: running out of memory, being interrupted, and leaking.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyops::ndarray::s;
use anyops::{
    ConvKind, ConvOptions, CorrelationOptions, Device, Error, ErrorKind, IouOptions, PairsOptions, RotatedIouOptions,
    Sites, SoftNmsMethod, SoftNmsOptions, SparseArray, VoxelizeOptions, cpu, interrupt,
};
use anyops_synthetic::Generator;

/// Whatever grows with the jobs here is larger, and whatever does not is smaller.
const LARGE: usize = 40_000;
const ROWS: usize = 12_000;

thread_local! {
    /// How many more large allocations succeed on this thread.
    static ALLOWED: Cell<usize> = const { Cell::new(usize::MAX) };
}

struct Rationed;

#[global_allocator]
static ALLOCATOR: Rationed = Rationed;

// SAFETY: it is the system's allocator, but that it may refuse.
#[expect(unsafe_code)]
unsafe impl GlobalAlloc for Rationed {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if layout.size() >= LARGE && ALLOWED.replace(ALLOWED.get().saturating_sub(1)) == 0 {
            return std::ptr::null_mut();
        }
        // SAFETY: the caller's promises are the same.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are the same.
        unsafe { System.dealloc(pointer, layout) }
    }
}

type Call<'a> = &'a dyn Fn() -> Result<(), Error>;

fn for_each_reference(check: impl Fn(&str, Call<'_>)) {
    macro_rules! calls {
        ($($op:ident $arguments:tt;)+) => { $(check(stringify!($op), &|| cpu::$op $arguments.map(drop));)+ };
    }
    let mut random = Generator::new(0);
    let ((boxes, scores), (rotated, _)) = (random.detections(ROWS), random.rotated_detections(ROWS));
    let (groups, rows) = (random.labels(ROWS, 5000), random.labels(ROWS, 100));
    let (few_boxes, few_rotated) = (random.detections(2).0, random.rotated_detections(2).0);
    let (maps, pooled) = (random.noise((1, 2, 80, 80)), random.noise((1, 2, 3000, 2)));
    let rois = random.rois(1, 1, [80.0, 80.0], 5.0..60.0);
    let (pixels, coords) = (random.noise((1, 8, 40, 40)), random.flow(1, 40, 40));
    let (volume, windows) = (random.noise((1, 40, 40, 4, 4)), random.noise((1, 9, 40, 40)));
    let levels = || CorrelationOptions::new(1, 1);
    let (points, grid) = (random.noise((ROWS, 4)), [-1.0, -1.0, -1.0, 1.0, 1.0, 1.0]);
    let sites = Sites::new(random.voxels(ROWS, 1, &[200, 200]), 1, [200, 200]);
    let [same, down] = [ConvKind::Submanifold, ConvKind::Regular].map(|kind| PairsOptions::new(kind, [3, 1]));
    let (input, weight) = (SparseArray::new(sites.clone(), random.noise((ROWS, 2))), random.noise((2, 3, 1, 2)));
    let (map, dense) = (cpu::site_map(&sites, same.clone()).unwrap(), cpu::sparse_to_dense(&input).unwrap());
    calls! {
        boxes_from_centres(&boxes);
        boxes_to_rois(&boxes, None);
        gather_rows(&boxes, &rows);
        box_iou(&boxes, &few_boxes, IouOptions::new());
        box_iou_rotated(&rotated, &few_rotated, RotatedIouOptions::new());
        nms(&boxes, Some(&scores), Some(&groups), 0.5);
        nms(&boxes, Some(&scores), None, 0.99);
        nms_rotated(&rotated, Some(&scores), Some(&groups), 0.5);
        soft_nms(&boxes, &scores, SoftNmsOptions::new(SoftNmsMethod::Linear).min_score(0.99));
        roi_align(&maps, &rois, [3000, 2]);
        roi_align_backward(&pooled, [1, 2, 80, 80], &rois, [3000, 2]);
        roi_pool(&maps, &rois, [3000, 2]);
        roi_pool_backward(&pooled, &maps, &rois, [3000, 2]);
        correlation_lookup(&[volume.view()], &coords, 1);
        correlation_lookup_backward(&windows, &[[4, 4]], &coords, 1);
        correlation(&pixels, &pixels, &coords, CorrelationOptions::new(1, 2));
        correlation_backward(&windows, &pixels, &pixels, &coords, levels());
        correlation_pyramid(&pixels, &pixels.slice(s![.., .., ..6, ..6]), CorrelationOptions::new(1, 2));
        voxelize(&points, VoxelizeOptions::new([0.02; 3], grid, 2, ROWS));
        indice_pairs(sites.coords(), 1, &[200, 200], down.clone());
        site_map(&sites, same.clone());
        sparse_conv(&input, &map.inverse(), &weight, ConvOptions::new());
        sparse_conv_backward(&input.features, &input, &map, &weight);
        sparse_max_pool(&input, &map);
        sparse_max_pool_backward(&input.features, &input, &map);
        sparse_to_dense(&input);
        sparse_to_dense_backward(&dense, &sites);
        dense_to_sparse(&dense);
    }
}

fn fails_at_each_large_allocation(name: &str, call: Call<'_>) {
    for allowed in 0.. {
        ALLOWED.set(allowed);
        let result = call();
        ALLOWED.set(usize::MAX);
        match result {
            Ok(()) => return assert!(allowed > 0, "{name} needs a larger job"),
            Err(error) => assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{name}: {error}"),
        }
    }
}

#[test]
fn a_reference_that_runs_out_of_memory_at_any_allocation_gives_an_error() {
    for_each_reference(fails_at_each_large_allocation);
}

#[test]
fn so_does_a_download() {
    let device = Device::shared().unwrap();
    let coords = device.upload(&Generator::new(0).voxels(ROWS, 1, &[200, 200])).unwrap();
    coords.download().unwrap();
    fails_at_each_large_allocation("download", &|| coords.download().map(drop));
}

#[test]
fn every_reference_can_be_interrupted() {
    let stop = Arc::new(AtomicBool::new(true));
    for_each_reference(|name, call| {
        assert_eq!(
            interrupt::watching(&stop, call).map_err(|error| error.kind()),
            Err(ErrorKind::Interrupted),
            "{name}"
        );
    });
}

#[test]
fn another_thread_can_stop_a_reference_that_would_take_minutes() {
    let (stop, (boxes, scores)) = (Arc::new(AtomicBool::new(false)), Generator::new(0).detections(1 << 17));
    let options = SoftNmsOptions::new(SoftNmsMethod::Linear).min_score(0.0);
    std::thread::scope(|scope| {
        let worker = scope.spawn(|| interrupt::watching(&stop, || cpu::soft_nms(&boxes, &scores, options)));
        std::thread::sleep(std::time::Duration::from_millis(50));
        stop.store(true, Ordering::Relaxed);
        assert_eq!(worker.join().unwrap().unwrap_err().kind(), ErrorKind::Interrupted);
    });
}

/// Runs the calling test again, alone in a process that `prlimit` starts, and says whether it did.
#[cfg(target_os = "linux")]
fn ran_alone(limit: &str) -> bool {
    if std::env::var_os("ANYOPS_TEST_IS_ALONE").is_some() {
        return false;
    }
    let mut command = std::process::Command::new("prlimit");
    command.arg(limit).arg(std::env::current_exe().unwrap()).arg(std::thread::current().name().unwrap());
    let output = command.args(["--exact", "--nocapture"]).env("ANYOPS_TEST_IS_ALONE", "1").output().unwrap();
    eprint!("{}", String::from_utf8_lossy(&output.stderr));
    assert!(output.status.success() && String::from_utf8_lossy(&output.stdout).contains("1 passed"));
    true
}

#[test]
#[cfg(target_os = "linux")]
fn an_output_past_the_address_limit_is_an_error() {
    if !ran_alone("--as=4294967296") {
        let (boxes, _) = Generator::new(0).detections(40_000);
        let error = cpu::box_iou(&boxes, &boxes, IouOptions::new());
        assert_eq!(error.unwrap_err().kind(), ErrorKind::OutOfMemory);
    }
}

#[test]
#[cfg(target_os = "linux")]
fn site_maps_and_voxels_leak_nothing() {
    if ran_alone("--core=0") {
        return;
    }
    let (device, mut random) = (Device::shared().unwrap(), Generator::new(0));
    let (points, sites) = (random.noise((2000, 4)), Sites::new(random.voxels(500, 1, &[20; 3]), 1, [20; 3]));
    let resident_after = |calls: usize| {
        for _ in 0..calls {
            device.voxelize(&points, VoxelizeOptions::new([0.1; 3], [0.0, 0.0, 0.0, 1.0, 1.0, 1.0], 5, 999)).unwrap();
            device.site_map(&sites, PairsOptions::new(ConvKind::Submanifold, [3; 3])).unwrap();
            device.site_map(&sites, PairsOptions::new(ConvKind::Regular, [3; 3]).stride([2; 3])).unwrap();
        }
        std::fs::read_to_string("/proc/self/statm").unwrap().split(' ').nth(1).unwrap().parse::<i64>().unwrap()
    };
    let pages = [50; 4].map(resident_after);
    eprintln!("Pages resident on {} after each round: {pages:?}", device.adapter());
    // A leak shows in every round. The driver's allocator takes a block of several MiB in some.
    assert!(pages.windows(2).any(|pair| pair[1] < pair[0] + 100));
}
