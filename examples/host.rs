//! NMS inside a program that has its own wgpu device, buffers and command encoder, as a renderer has.
//!
//!     cargo run --release --features wgpu31 --example host

use anyops::interop::wgpu31::{self, Host, MemoryOrder, wgpu};
use wgpu::BufferUsages as Usage;

const BOXES: [[f32; 4]; 3] = [[0., 0., 10., 10.], [1., 0., 11., 10.], [20., 20., 30., 30.]];
const BOX_BYTES: u64 = size_of::<[f32; 4]>() as u64;

fn main() -> Result<(), Box<dyn std::error::Error>> {
    // What the host has already.
    let instance = wgpu::Instance::new(wgpu::InstanceDescriptor::new_without_display_handle().with_env());
    let adapter = pollster::block_on(instance.request_adapter(&Default::default()))?;
    let (gpu, queue) = pollster::block_on(adapter.request_device(&Default::default()))?;
    let size = BOXES.len() as u64 * BOX_BYTES;
    let buffer =
        |usage| gpu.create_buffer(&wgpu::BufferDescriptor { label: None, size, usage, mapped_at_creation: false });
    let detections = buffer(Usage::STORAGE | Usage::COPY_SRC | Usage::COPY_DST);
    let to_draw = buffer(Usage::COPY_DST | Usage::MAP_READ);

    // Once: lend the device, and wrap the buffer.
    let device = Host::new(&adapter, &gpu, &queue).lend()?;
    let boxes = wgpu31::wrap::<f32>(&device, detections.slice(..), &[BOXES.len(), 4], MemoryOrder::RowMajor)?;

    for threshold in [0.5, 0.9] {
        // Each frame: the host's work, then the ops, then more of the host's, all in its one submission.
        queue.write_buffer(&detections, 0, bytemuck::cast_slice(&BOXES));
        let mut encoder = gpu.create_command_encoder(&Default::default());
        let mut recording = device.record();
        let keep = recording.nms(&boxes, None, None, threshold)?.keep;
        let kept = recording.gather_rows(&boxes, &keep)?;
        let encoded = wgpu31::encode(recording, &mut encoder)?;
        for part in wgpu31::memory(&kept).parts {
            let bytes = part.bytes.end - part.bytes.start;
            encoder.copy_buffer_to_buffer(&part.buffer, part.offset, &to_draw, part.bytes.start, bytes);
        }
        queue.submit([encoder.finish()]);

        // Afterwards: errors that only the device could see, and the number of rows.
        encoded.finish()?;
        to_draw.map_async(wgpu::MapMode::Read, .., |mapped| mapped.expect("the buffer can be mapped"));
        gpu.poll(wgpu::PollType::wait_indefinitely())?;
        let rows: Vec<[f32; 4]> = bytemuck::pod_collect_to_vec(&to_draw.get_mapped_range(..)?);
        to_draw.unmap();
        println!("At an IoU of {threshold}, {} keeps {:?}", device.adapter(), &rows[..kept.shape()[0]]);
    }
    Ok(())
}
