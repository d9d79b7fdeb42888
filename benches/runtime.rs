//! What every op pays: a submission and its wait, recording, and moving arrays. `bare` is wgpu with nothing of ours.

use std::hint::black_box;
use std::sync::mpsc;

use anyops::interop::wgpu31::{self, wgpu};
use anyops::ndarray::{Array2, s};
use anyops::{ConvKind, Device, PairsOptions};
use anyops_synthetic::Generator;
use criterion::{Criterion, Throughput, criterion_group, criterion_main};

fn device() -> Device {
    Device::shared().unwrap_or_else(|error| panic!("{error}"))
}

/// Dispatches that do next to nothing, waited for by polling, with and without reading a word back.
fn bare(criterion: &mut Criterion) {
    let device = device();
    let (gpu, queue) = wgpu31::device_and_queue(&device);
    let pipeline = gpu.create_compute_pipeline(&wgpu::ComputePipelineDescriptor {
        label: None,
        layout: None,
        module: &gpu.create_shader_module(wgpu::include_wgsl!("count.wgsl")),
        entry_point: None,
        compilation_options: Default::default(),
        cache: None,
    });
    let buffer =
        |usage| gpu.create_buffer(&wgpu::BufferDescriptor { label: None, size: 8, usage, mapped_at_creation: false });
    let word = buffer(wgpu::BufferUsages::STORAGE | wgpu::BufferUsages::COPY_SRC);
    let read_back = buffer(wgpu::BufferUsages::MAP_READ | wgpu::BufferUsages::COPY_DST);
    let bind_group = gpu.create_bind_group(&wgpu::BindGroupDescriptor {
        label: None,
        layout: &pipeline.get_bind_group_layout(0),
        entries: &[wgpu::BindGroupEntry { binding: 0, resource: word.as_entire_binding() }],
    });
    let encode = |dispatches| {
        let mut encoder = gpu.create_command_encoder(&Default::default());
        let mut pass = encoder.begin_compute_pass(&Default::default());
        for _ in 0..dispatches {
            pass.set_pipeline(&pipeline);
            pass.set_bind_group(0, &bind_group, &[]);
            pass.dispatch_workgroups(1, 1, 1);
        }
        drop(pass);
        encoder
    };
    for dispatches in [1, 33] {
        criterion.bench_function(&format!("bare/{dispatches}"), |bencher| {
            bencher.iter(|| {
                queue.submit([encode(dispatches).finish()]);
                while !gpu.poll(wgpu::PollType::Poll).unwrap().is_queue_empty() {}
            });
        });
    }
    criterion.bench_function("bare/read_back", |bencher| {
        bencher.iter(|| {
            let ((sender, mapped), mut encoder) = (mpsc::channel(), encode(1));
            encoder.copy_buffer_to_buffer(&word, 0, &read_back, 0, 8);
            encoder.map_buffer_on_submit(&read_back, wgpu::MapMode::Read, .., move |result| _ = sender.send(result));
            queue.submit([encoder.finish()]);
            while mapped.try_recv().is_err() {
                gpu.poll(wgpu::PollType::Poll).unwrap();
            }
            read_back.unmap();
        });
    });
}

/// The cheapest op, which is one dispatch, and the host's share of larger ones.
fn calls(criterion: &mut Criterion) {
    let (device, mut generator) = (device(), Generator::new(0));
    let one_box = device.upload(&generator.noise((1, 4))).unwrap();
    for ops in [1, 33] {
        criterion.bench_function(&format!("call/{ops}"), |bencher| {
            bencher.iter(|| {
                let mut recording = device.record();
                (0..ops).for_each(|_| drop(recording.boxes_from_centres(&one_box).unwrap()));
                recording.finish().unwrap();
            });
        });
    }
    let (boxes, scores) = generator.detections(1000);
    criterion.bench_function("call/nms_on_arrays", |bencher| {
        bencher.iter(|| device.nms(&boxes, Some(&scores), None, 0.5).unwrap());
    });

    let (boxes, scores) = (device.upload(&boxes).unwrap(), device.upload(&scores).unwrap());
    criterion.bench_function("record/nms", |bencher| {
        bencher.iter(|| device.record().nms(&boxes, Some(&scores), None, 0.5).unwrap());
    });
    let grid = [41, 1600, 1408];
    let coords = device.upload(&generator.voxels(20_000, 1, &grid)).unwrap();
    let options = || PairsOptions::new(ConvKind::Submanifold, [3, 3, 3]);
    criterion.bench_function("record/indice_pairs", |bencher| {
        bencher.iter(|| device.record().indice_pairs(&coords, 1, &grid, options()).unwrap());
    });
    let features = device.upload(&generator.noise((1, 64, 50, 84))).unwrap();
    let rois = device.upload(&generator.rois(1000, 1, [84.0, 50.0], 2.0..30.0)).unwrap();
    criterion.bench_function("record/roi_align", |bencher| {
        bencher.iter(|| device.record().roi_align(&features, &rois, [7, 7]).unwrap());
    });
}

/// An upload counts until the device has the last byte, and a download includes making and freeing its array.
fn transfers(criterion: &mut Criterion) {
    let device = device();
    for side in [2048, 8192] {
        let wide = Array2::from_shape_fn((side, side + 16), |(row, column)| (row + column) as f32);
        let array = wide.slice(s![.., ..side]).to_owned();
        let bytes = size_of::<f32>() * array.len();
        let mut group = criterion.benchmark_group(format!("{}MiB", bytes >> 20));
        group.throughput(Throughput::BytesDecimal(bytes as u64)).sample_size(10);
        let views =
            [("upload", array.view()), ("upload_sliced", wide.slice(s![.., ..side])), ("upload_transposed", array.t())];
        for (name, view) in views {
            group.bench_function(name, |bencher| {
                bencher.iter(|| {
                    black_box(device.upload(&view).unwrap());
                    device.record().finish().unwrap();
                });
            });
        }
        let tensor = device.upload(&array).unwrap();
        group.bench_function("download", |bencher| bencher.iter(|| tensor.download().unwrap()));
    }
}

criterion_group!(benches, bare, calls, transfers);
criterion_main!(benches);
