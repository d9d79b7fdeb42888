//! Running out of memory, losing the device, and running for long.

use std::io::Write;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

use anyops::ndarray::{Array1, Array2, arr0, array, s};
use anyops::{Adapter, Device, DeviceOptions, ErrorKind, cpu};
use anyops_synthetic::Generator;

use crate::common::any_wgpu::{self, MemoryOrder, wgpu};
use crate::common::{open, ran_alone_in_a_process};
use crate::interop::Renderer;

fn assert_works(device: &Device) {
    assert_eq!(device.boxes_from_centres(&array![[2.0, 2.0, 2.0, 4.0]]).unwrap(), array![[1.0, 0.0, 3.0, 4.0]]);
}

fn lose(device: &Device) {
    any_wgpu::device_and_queue(device).0.destroy();
}

/// A figure from `/proc/self/status`, in bytes.
#[cfg(target_os = "linux")]
fn process_bytes(name: &str) -> u64 {
    let status = std::fs::read_to_string("/proc/self/status").unwrap();
    let line = status.lines().find_map(|line| line.strip_prefix(name)).unwrap();
    line.trim_matches(|character: char| !character.is_ascii_digit()).parse::<u64>().unwrap() << 10
}

#[test]
fn every_call_on_a_lost_device_is_an_error_and_a_new_device_works() {
    if ran_alone_in_a_process() {
        return;
    }
    let device = Device::shared().unwrap();
    let large = Array2::<f32>::ones((300_000, 4));
    let boxes = device.upload(&large).unwrap();
    let [mut blocking, mut in_background] = [device.record(), device.record()];
    blocking.boxes_from_centres(&boxes).unwrap();
    in_background.boxes_from_centres(&boxes).unwrap();
    assert!(!device.is_lost());

    lose(&device);
    let errors = [
        blocking.finish().unwrap_err(),
        pollster::block_on(in_background.finish_async()).unwrap_err(),
        boxes.download().unwrap_err(),
        device.upload(&large).unwrap_err(),
        device.nms(&array![[0.0, 0.0, 1.0, 1.0]], None, None, 0.5).unwrap_err(),
    ];
    for error in errors {
        assert!(error.kind() == ErrorKind::Device && error.to_string().contains("was lost"), "{error}");
    }
    assert!(device.is_lost());
    assert_works(&Device::shared().unwrap());
    assert_works(&open(DeviceOptions::new()));
}

#[test]
#[cfg(not(wgpu30))]
fn threads_at_work_when_the_device_is_lost_all_get_errors() {
    if ran_alone_in_a_process() {
        return;
    }
    for _ in 0..10 {
        let (device, calls) = (open(DeviceOptions::new()), std::sync::atomic::AtomicUsize::new(0));
        // Not `destroy`, which unmaps the buffers that other threads are reading, as no real loss does.
        let raw = any_wgpu::device_and_queue(&device).0;
        let lose = || match raw.as_core() {
            #[cfg(feature = "cuda")]
            None => wgpu::custom::DeviceInterface::destroy(raw.as_custom::<anyops_cuda::Device>().unwrap()),
            core => core.unwrap().destroy(),
        };
        std::thread::scope(|scope| {
            for thread in 0..8 {
                let (device, calls) = (&device, &calls);
                scope.spawn(move || {
                    let centres = Generator::new(thread).noise((1 << (2 * thread + 3), 4));
                    let wanted = cpu::boxes_from_centres(&centres).unwrap();
                    let error = loop {
                        match device.boxes_from_centres(&centres) {
                            Ok(corners) => assert!(corners == wanted),
                            Err(error) => break error,
                        }
                        if calls.fetch_add(1, SeqCst) == 20 {
                            lose();
                        }
                    };
                    assert!(error.to_string().contains("was lost"), "{error}");
                });
            }
        });
    }
}

#[test]
fn running_out_of_memory_at_any_allocation_is_an_error_that_leaks_nothing() {
    if ran_alone_in_a_process() {
        return;
    }
    let renderer = Renderer::open(wgpu::Limits::default());
    let (allowed, gpu) = (Arc::new(AtomicU64::new(0)), renderer.gpu.clone());
    let left = allowed.clone();
    let host = renderer.host().allocator(move |descriptor| {
        left.fetch_update(SeqCst, SeqCst, |left| left.checked_sub(1)).ok().map(|_| gpu.create_buffer(descriptor))
    });
    let device = host.lend().unwrap();
    let (boxes, scores) = Generator::new(0).detections(200);
    for buffers in 0.. {
        device.release_idle_memory();
        allowed.store(buffers, SeqCst);
        match device.nms(&boxes, Some(&scores), None, 0.5) {
            Err(error) => assert_eq!((error.kind(), device.memory_use().in_use), (ErrorKind::OutOfMemory, 0)),
            Ok(found) => {
                assert!(buffers > 3 && found == cpu::nms(&boxes, Some(&scores), None, 0.5).unwrap());
                break;
            }
        }
    }
    assert_eq!(renderer.errors.load(SeqCst), 0);
}

fn assert_runs_out(device: &Device, gib: usize) {
    let error = device.upload(&arr0(1.0_f32).broadcast((gib, 1 << 28)).unwrap()).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::OutOfMemory, "{error}");
    assert_eq!(device.memory_use().in_use, 0);
    assert_works(device);
}

#[test]
#[cfg(target_os = "linux")]
fn a_software_driver_that_runs_out_of_memory_gives_an_error() {
    if ran_alone_in_a_process() {
        return;
    }
    let Some(adapter) = Adapter::all().unwrap().into_iter().find(Adapter::is_software) else {
        return writeln!(std::io::stderr(), "SKIPPED: there is no software adapter, whose memory can be capped")
            .unwrap();
    };
    let device = open(DeviceOptions::new().adapter(adapter));
    assert_works(&device);
    // Not a whole number of buffers, so that the host's own small allocations still find room.
    let cap = format!("--as={}", process_bytes("VmSize") + (1120 << 20));
    let mut prlimit = std::process::Command::new("prlimit");
    assert!(prlimit.args(["--pid", &std::process::id().to_string(), &cap]).status().unwrap().success());
    // Mesa 26's lavapipe reports success when it cannot map the memory, which nothing above it can see.
    if device.adapter().backend() == "vulkan"
        && any_wgpu::uninitialized::<f32>(&device, &[1 << 30], MemoryOrder::RowMajor).is_ok()
    {
        return writeln!(std::io::stderr(), "SKIPPED: {} does not report running out", device.adapter()).unwrap();
    }
    assert_runs_out(&device, 4);
}

#[test]
#[ignore = "fills the GPU, so run it alone"]
fn a_gpu_that_runs_out_of_memory_gives_an_error() {
    let device = Device::shared().unwrap();
    assert!(!device.adapter().is_software(), "{} would fill the host's memory", device.adapter());
    assert_runs_out(&device, 1024);
}

#[test]
fn the_pool_keeps_to_its_cap_and_can_be_emptied() {
    let device = open(DeviceOptions::new());
    let upload = |kib: usize| device.upload(&Array1::<i32>::ones(kib << 8)).unwrap();
    let kept = upload(1);
    device.set_max_idle_bytes(100 << 10);
    for (kib, idle_kib) in [(64, 64), (32, 96), (16, 48), (128, 48), (32, 48)] {
        drop(upload(kib));
        assert_eq!(device.memory_use().idle >> 10, idle_kib);
    }
    device.set_max_idle_bytes(40 << 10);
    assert_eq!(device.memory_use().idle >> 10, 32);
    device.release_idle_memory();
    assert_eq!((device.memory_use().idle, device.memory_use().in_use), (0, 1024));
    assert_eq!(kept.download().unwrap().sum(), 256);
    assert_works(&device);
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "slow: ten thousand calls"]
fn ten_thousand_calls_of_changing_sizes_leave_memory_flat() {
    const CAP: u64 = 1 << 20;
    if ran_alone_in_a_process() {
        return;
    }
    let device = open(DeviceOptions::new());
    device.set_max_idle_bytes(CAP);
    let mut generator = Generator::new(0);
    let (boxes, scores) = generator.detections(8000);
    let mut resident_after = |calls: usize| {
        for call in 0..calls {
            let rows = generator.uniform(0.0..1.0).powi(3);
            let (many, few) = ((rows * 8000.0) as usize, (rows * 100.0) as usize);
            match call % 10 {
                0 => drop(device.nms(&boxes.slice(s![..few, ..]), Some(&scores.slice(s![..few])), None, 0.5).unwrap()),
                1 => drop(device.gather_rows(&boxes.slice(s![..many, ..]), &array![-7]).unwrap_err()),
                2 => drop(
                    pollster::block_on(device.upload(&scores.slice(s![..many])).unwrap().download_async()).unwrap(),
                ),
                _ => drop(device.boxes_from_centres(&boxes.slice(s![..many, ..])).unwrap()),
            }
        }
        // Uploads that no submission follows must not pile up either.
        (0..calls).for_each(|call| drop(device.upload(&boxes.slice(s![..call, ..])).unwrap()));
        device.record().finish().unwrap();
        let memory = device.memory_use();
        assert!(memory.in_use == 0 && memory.idle <= CAP && memory.peak < 2 * CAP, "{memory:?}");
        process_bytes("VmRSS")
    };
    // A leak shows in every round. A driver's heap grows in the first ones, and by a block of several MiB in some.
    let has_flat_round = |kib: &[i64]| kib.windows(2).any(|pair| pair[1] < pair[0] + 200);
    let mut kib = vec![];
    while kib.len() < 6 || (kib.len() < 20 && !has_flat_round(&kib)) {
        kib.push(resident_after(2000) as i64 >> 10);
    }
    println!("KiB resident after each round: {kib:?}");
    assert!(has_flat_round(&kib) && kib[kib.len() - 1] < kib[0] + (48 << 10));
}
