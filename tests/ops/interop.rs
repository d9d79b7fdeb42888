//! The ops on a host's wgpu device, buffers and encoder.
//!
//! Each test has a process to itself: a host has an instance of its own, and on GL does not wait for its turn.

use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, LazyLock};

use anyops::ndarray::{Array1, Array2, Array4, ArrayRef, Dimension, array};
use anyops::{
    Adapter, ConvKind, ConvOptions, DeformConvOptions, Device, Element, ErrorKind, PairsOptions, Sites, SparseArray,
    SparseTensor, Tensor, cpu, f16,
};
use anyops_synthetic::Generator;
use wgpu::BufferUsages as Usage;
use wgpu::util::DeviceExt;

use crate::common::any_wgpu::{self, Host, MemoryOrder, wgpu};
use crate::common::{assert_close, assert_same, ran_alone_in_a_process};

/// A program with a device of its own, and handlers that count their calls.
pub struct Renderer {
    pub adapter: wgpu::Adapter,
    pub gpu: wgpu::Device,
    pub queue: wgpu::Queue,
    pub errors: Arc<AtomicUsize>,
    pub losses: Arc<AtomicUsize>,
}

impl Renderer {
    pub fn open(limits: wgpu::Limits) -> Self {
        // With wgpu's default flags, as a host's instance has them, indirect dispatches pass through a check.
        static ADAPTER: LazyLock<wgpu::Adapter> = LazyLock::new(|| {
            // No instance of wgpu's has this back end.
            if std::env::var("WGPU_BACKEND").is_ok_and(|backend| backend == "cuda") {
                return any_wgpu::adapter(&Adapter::all().unwrap()[0]).clone();
            }
            let flags = wgpu::InstanceFlags::VALIDATION_INDIRECT_CALL;
            let descriptor =
                wgpu::InstanceDescriptor { flags, ..wgpu::InstanceDescriptor::new_without_display_handle() };
            let instance = wgpu::Instance::new(descriptor.with_env());
            pollster::block_on(wgpu::util::initialize_adapter_from_env_or_default(&instance, None)).unwrap()
        });
        let descriptor = wgpu::DeviceDescriptor { required_limits: limits, ..Default::default() };
        let (gpu, queue) = pollster::block_on(ADAPTER.request_device(&descriptor)).unwrap();
        let [errors, losses] = [(); 2].map(|()| Arc::new(AtomicUsize::new(0)));
        let (count_error, count_loss) = (errors.clone(), losses.clone());
        gpu.on_uncaptured_error(Arc::new(move |_| _ = count_error.fetch_add(1, SeqCst)));
        gpu.set_device_lost_callback(move |_, _| _ = count_loss.fetch_add(1, SeqCst));
        Self { adapter: ADAPTER.clone(), gpu, queue, errors, losses }
    }

    /// WebGPU's default limits, but for bindings of 64 KiB.
    fn cramped() -> Self {
        Self::open(wgpu::Limits { max_storage_buffer_binding_size: 1 << 16, ..Default::default() })
    }

    pub fn host(&self) -> Host {
        Host::new(&self.adapter, &self.gpu, &self.queue)
    }

    fn encoder(&self) -> wgpu::CommandEncoder {
        self.gpu.create_command_encoder(&Default::default())
    }

    fn buffer(&self, contents: &[u8]) -> wgpu::Buffer {
        let usage = Usage::STORAGE | Usage::COPY_SRC | Usage::COPY_DST;
        self.gpu.create_buffer_init(&wgpu::util::BufferInitDescriptor { label: None, contents, usage })
    }

    /// The array as a tensor that starts 256 bytes into a buffer, and ends with it.
    fn wrap<T: Element + bytemuck::Pod, D: Dimension>(&self, device: &Device, array: &ArrayRef<T, D>) -> Tensor<T> {
        let buffer = self.buffer(&[&[0xff; 256], bytemuck::cast_slice(array.as_slice().unwrap())].concat());
        any_wgpu::wrap(device, buffer.slice(256..), array.shape(), MemoryOrder::RowMajor).unwrap()
    }
}

#[test]
fn ops_run_between_the_hosts_commands_in_one_submission() {
    if ran_alone_in_a_process() {
        return;
    }
    let renderer = Renderer::cramped();
    let device = renderer.host().lend().unwrap();
    let (boxes, scores) = Generator::new(0).detections(1000);
    let filled = renderer.buffer(bytemuck::cast_slice(boxes.as_slice().unwrap()));
    let [input, output] = [(); 2].map(|()| renderer.buffer(&vec![0; filled.size() as usize]));
    let wrap =
        |buffer: &wgpu::Buffer| any_wgpu::wrap(&device, buffer.slice(..), &[1000, 4], MemoryOrder::RowMajor).unwrap();

    let mut encoder = renderer.encoder();
    encoder.copy_buffer_to_buffer(&filled, 0, &input, 0, None);
    let mut recording = device.record();
    let keep = recording.nms(&wrap(&input), Some(&renderer.wrap(&device, &scores)), None, 0.5).unwrap().keep;
    let kept = recording.gather_rows(&wrap(&input), &keep).unwrap();
    let encoded = any_wgpu::encode(recording, &mut encoder).unwrap();
    let memory = any_wgpu::memory(&kept);
    assert_eq!((&memory.capacity[..], memory.order), (&[1000, 4][..], MemoryOrder::RowMajor));
    encoder.copy_buffer_to_buffer(&memory.parts[0].buffer, 0, &output, 0, memory.parts[0].bytes.end);
    assert!(!encoded.has_ended() && kept.download().is_err());
    renderer.queue.submit([encoder.finish()]);
    encoded.finish().unwrap();

    let wanted = cpu::gather_rows(&boxes, &cpu::nms(&boxes, Some(&scores), None, 0.5).unwrap().keep).unwrap();
    assert_eq!(kept.shape(), wanted.shape());
    assert_eq!(wrap(&output).download().unwrap().as_slice().unwrap()[..wanted.len()], *wanted.as_slice().unwrap());
    assert_same(&wrap(&input).download().unwrap(), &boxes.into_dyn());
    assert_eq!(renderer.errors.load(SeqCst), 0);
}

#[test]
fn wrapped_buffers_may_be_tiny_or_larger_than_a_binding() {
    if ran_alone_in_a_process() {
        return;
    }
    let renderer = Renderer::cramped();
    let device = renderer.host().lend().unwrap();
    let mut generator = Generator::new(1);
    for shape in [(1, 1, 1, 1), (1, 3, 1, 1), (2, 3, 5, 7), (9, 5, 20, 36)] {
        let (features, rois) = (generator.noise(shape), generator.rois(9, shape.0, [7.0, 5.0], 1.0..4.0));
        let halves = features.mapv(f16::from_f32);
        let mut recording = device.record();
        let on_device = renderer.wrap(&device, &rois);
        let pooled = recording.roi_align(&renderer.wrap(&device, &features), &on_device, [3, 3]).unwrap();
        let pooled_halves = recording.roi_align(&renderer.wrap(&device, &halves), &on_device, [3, 3]).unwrap();
        recording.finish().unwrap();
        assert_close(&pooled.download().unwrap(), &cpu::roi_align(&features, &rois, [3, 3]).unwrap().into_dyn());
        assert_close(&pooled_halves.download().unwrap(), &cpu::roi_align(&halves, &rois, [3, 3]).unwrap().into_dyn());
    }
    let large = generator.noise((5000, 7));
    assert_eq!(any_wgpu::memory(&renderer.wrap(&device, &large)).parts.len(), 3);
    assert_same(&renderer.wrap(&device, &large).download().unwrap(), &large.into_dyn());
    assert_eq!(renderer.wrap(&device, &Array2::<i32>::zeros((0, 4))).download().unwrap().shape(), [0, 4]);

    let buffer = renderer.buffer(&[0; 512]);
    let refusal =
        |slice, shape: &[usize], order| any_wgpu::wrap::<f32>(&device, slice, shape, order).unwrap_err().to_string();
    assert!(refusal(buffer.slice(..), &[129], MemoryOrder::RowMajor).contains("516 bytes"));
    assert!(refusal(buffer.slice(4..), &[1], MemoryOrder::RowMajor).contains("multiple of 256"));
    assert!(refusal(buffer.slice(..), &[2, 2], MemoryOrder::ChannelsLast).contains("[N, C, H, W]"));
    assert!(refusal(buffer.slice(..), &[usize::MAX, 2], MemoryOrder::RowMajor).contains("past the limit"));
    let descriptor = wgpu::BufferDescriptor { label: None, size: 4, usage: Usage::VERTEX, mapped_at_creation: false };
    let vertices = renderer.gpu.create_buffer(&descriptor);
    assert!(refusal(vertices.slice(..), &[1], MemoryOrder::RowMajor).contains("STORAGE"));
}

/// Each is shorter than one load, which wgpu refuses to bind. Some drivers would forgive a longer one.
#[test]
fn a_wrapped_buffer_may_end_within_a_load_of_four_channels() {
    if ran_alone_in_a_process() {
        return;
    }
    let renderer = Renderer::cramped();
    let (device, mut generator) = (renderer.host().lend().unwrap(), Generator::new(2));
    let mut recording = device.record();

    let sites = Sites::new(array![[0, 1], [0, 2], [0, 3]], 1, [9]);
    let kernel = PairsOptions::new(ConvKind::Submanifold, [3]);
    let (map, cpu_map) = (device.site_map(&sites, kernel.clone()).unwrap(), cpu::site_map(&sites, kernel).unwrap());
    let (rows, weight) = (SparseArray::new(sites, generator.noise((3, 1))), generator.noise((1, 3, 1)));
    let input = SparseTensor::new(map.input_sites().clone(), renderer.wrap(&device, &rows.features));
    let on_device = renderer.wrap(&device, &weight);
    let sums = recording.sparse_conv(&input, &map, &on_device, ConvOptions::new()).unwrap().features;
    let sparse = recording.sparse_conv_backward(&input.features, &input, &map, &on_device).unwrap();

    let (value, grad) = (generator.noise((1, 2, 1, 1)).mapv(f16::from_f32), array![[[f16::ONE]]]);
    let (locations, weights) = (array![[[[[[0.5, 0.5]]]]]], array![[[[[1.0]]]]]);
    let [cells, grad_row] = [value.view().into_dyn(), grad.view().into_dyn()].map(|each| renderer.wrap(&device, &each));
    let (places, shares) = (renderer.wrap(&device, &locations), renderer.wrap(&device, &weights));
    let attention = recording.deformable_attention_backward(&grad_row, &cells, &[[1, 2]], &places, &shares).unwrap();

    // One pixel is the same in either order.
    let (pixel, offsets) = (generator.noise((1, 3, 1, 1)), Array4::zeros((1, 2, 1, 1)));
    let (buffer, options) = (renderer.buffer(bytemuck::cast_slice(pixel.as_slice().unwrap())), DeformConvOptions::new);
    let maps = any_wgpu::wrap(&device, buffer.slice(..), pixel.shape(), MemoryOrder::ChannelsLast).unwrap();
    let (shifts, taps) = (renderer.wrap(&device, &offsets), renderer.wrap(&device, &pixel));
    let square = recording.deform_conv(&maps, &shifts, &taps, None, None, options()).unwrap();
    recording.finish().unwrap();

    let wanted = cpu::sparse_conv(&rows, &cpu_map, &weight, ConvOptions::new()).unwrap();
    assert_close(&sums.download_as().unwrap(), &wanted.features);
    let wanted = cpu::sparse_conv_backward(&rows.features, &rows, &cpu_map, &weight).unwrap();
    assert_close(&sparse.features.download_as().unwrap(), &wanted.features);
    assert_close(&sparse.weight.download_as().unwrap(), &wanted.weight);
    let wanted = cpu::deformable_attention_backward(&grad, &value, &[[1, 2]], &locations, &weights).unwrap();
    assert_close(&attention.value.download_as().unwrap(), &wanted.value);
    assert_close(&attention.weights.download_as().unwrap(), &wanted.weights);
    let wanted = cpu::deform_conv(&pixel, &offsets, &pixel, None, None, options()).unwrap();
    assert_close(&square.download_as().unwrap(), &wanted);
}

#[test]
fn an_unsubmitted_encoder_keeps_its_buffers_out_of_the_pool() {
    if ran_alone_in_a_process() {
        return;
    }
    let renderer = Renderer::cramped();
    let device = renderer.host().lend().unwrap();
    let encode = |corner: f32| {
        let (mut recording, mut encoder) = (device.record(), renderer.encoder());
        let corners = recording.boxes_from_centres(&device.upload(&array![[corner, corner, 0., 0.]]).unwrap()).unwrap();
        // Neither the input nor the `Encoded` is kept.
        any_wgpu::encode(recording, &mut encoder).unwrap();
        (encoder, corners)
    };
    let encoded = [1.0, 2.0, 3.0].map(encode);
    device.boxes_from_centres(&array![[9.0, 9.0, 9.0, 9.0]]).unwrap();
    let [(first, ones), (dropped, twos), (third, threes)] = encoded;
    drop(dropped);
    renderer.queue.submit([third.finish(), first.finish()]);
    renderer.gpu.poll(wgpu::PollType::wait_indefinitely()).unwrap();
    assert_eq!(ones.download().unwrap(), array![[1.0, 1.0, 1.0, 1.0]].into_dyn());
    assert_eq!(threes.download().unwrap(), array![[3.0, 3.0, 3.0, 3.0]].into_dyn());
    assert!(twos.download().is_err());
    drop((ones, twos, threes));
    assert_eq!(device.memory_use().in_use, 0);
}

#[test]
fn failures_come_back_as_errors_and_the_hosts_handlers_stay() {
    if ran_alone_in_a_process() {
        return;
    }
    let renderer = Renderer::cramped();
    let device = renderer.host().lend().unwrap();
    let options = || PairsOptions::new(ConvKind::Submanifold, [3]);
    let encode = |coords: &Tensor<i32>| {
        let (mut recording, mut encoder) = (device.record(), renderer.encoder());
        recording.indice_pairs(coords, 1, &[9], options()).unwrap();
        (any_wgpu::encode(recording, &mut encoder), encoder)
    };
    let (good, bad) = (renderer.wrap(&device, &array![[0, 1]]), array![[0, 1], [0, 9]]);

    let (encoded, encoder) = encode(&renderer.wrap(&device, &bad));
    renderer.queue.submit([encoder.finish()]);
    let error = pollster::block_on(encoded.unwrap().finish_async()).unwrap_err();
    assert_eq!(error, cpu::indice_pairs(&bad, 1, &[9], options()).unwrap_err());

    let (encoded, unsubmitted) = encode(&good);
    assert!(encoded.unwrap().finish().unwrap_err().to_string().contains("has not been submitted"));
    drop(unsubmitted);

    let destroyed = renderer.wrap(&device, &array![[0, 1]]);
    any_wgpu::memory(&destroyed).parts[0].buffer.destroy();
    let (encoded, encoder) = encode(&destroyed);
    assert!(encoded.unwrap_err().to_string().contains("destroyed"));
    renderer.queue.submit([encoder.finish()]);
    assert_eq!(renderer.errors.load(SeqCst), 0);

    // The host's own mistake goes to its handler, and what wgpu then refuses to run does not count as done.
    let (encoded, mut encoder) = encode(&good);
    encoder.clear_buffer(&renderer.buffer(&[0; 4]), 8, Some(8));
    renderer.queue.submit([encoder.finish()]);
    assert!(encoded.unwrap().finish().unwrap_err().to_string().contains("did not run"));
    assert!(renderer.errors.load(SeqCst) > 0);

    let (encoded, encoder) = encode(&good);
    renderer.gpu.destroy();
    renderer.queue.submit([encoder.finish()]);
    assert!(encoded.unwrap().finish().unwrap_err().to_string().contains("lost"));
    assert_eq!(device.upload(&Array1::<f32>::zeros(1)).unwrap_err().kind(), ErrorKind::Device);
    renderer.gpu.poll(wgpu::PollType::wait_indefinitely()).unwrap();
    assert_eq!(renderer.losses.load(SeqCst), 1);
}

#[test]
fn a_host_may_allocate_the_pools_buffers_and_fill_its_tensors() {
    if ran_alone_in_a_process() {
        return;
    }
    let adapter = any_wgpu::adapter(&Adapter::all().unwrap()[0]).clone();
    let (gpu, queue) = pollster::block_on(adapter.request_device(&any_wgpu::device_descriptor(&adapter))).unwrap();
    assert_eq!(gpu.features(), any_wgpu::device_and_queue(&Device::shared().unwrap()).0.features());
    let (allocated, maker) = (Arc::new(AtomicUsize::new(0)), gpu.clone());
    let count = allocated.clone();
    let host = Host::new(&adapter, &gpu, &queue).options(anyops::DeviceOptions::new().max_buffer_bytes(1 << 16));
    let host = host.allocator(move |descriptor| {
        count.fetch_add(descriptor.size as usize, SeqCst);
        Some(maker.create_buffer(descriptor))
    });
    let device = host.lend().unwrap();

    let maps = Array4::from_shape_fn((5, 6, 30, 31), |(n, c, y, x)| (((n * 6 + c) * 30 + y) * 31 + x) as i32);
    for (order, axes) in [(MemoryOrder::RowMajor, [0, 1, 2, 3]), (MemoryOrder::ChannelsLast, [0, 2, 3, 1])] {
        let stored: Vec<i32> = maps.view().permuted_axes(axes).iter().copied().collect();
        let tensor = any_wgpu::uninitialized::<i32>(&device, maps.shape(), order).unwrap();
        let memory = any_wgpu::memory(&tensor);
        assert_eq!((memory.order, memory.parts.len()), (order, 3));
        for part in memory.parts {
            let bytes = &bytemuck::cast_slice(&stored)[part.bytes.start as usize..part.bytes.end as usize];
            queue.write_buffer(&part.buffer, part.offset, bytes);
        }
        assert_same(&tensor.download().unwrap(), &maps.view().into_dyn());
    }
    device.boxes_from_centres(&array![[1.0, 1.0, 1.0, 1.0]]).unwrap();
    assert_eq!(allocated.load(SeqCst) as u64, device.memory_use().idle);
    let too_wide = any_wgpu::uninitialized::<f32>(&device, &[1, 64, 64, 64], MemoryOrder::ChannelsLast);
    assert_eq!(too_wide.unwrap_err().kind(), ErrorKind::TooLarge);
}

#[test]
fn a_device_below_webgpus_compute_limits_is_refused() {
    if ran_alone_in_a_process() {
        return;
    }
    let error = Renderer::open(wgpu::Limits::downlevel_defaults()).host().lend().unwrap_err();
    assert!(error.to_string().contains("max_storage_buffers_per_shader_stage of 8, but the device has 4"), "{error}");
}
