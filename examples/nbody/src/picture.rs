//! The bodies from above, as a PNG.

use std::fs::File;
use std::io::BufWriter;
use std::path::Path;

use anyhow::Result;

use crate::simulation::Float4;

const SIDE: usize = 800;
/// The width of space that the picture shows.
const SPAN: f32 = 16.0;
const COLOURS: [[f32; 3]; 2] = [[1.0, 0.6, 0.25], [0.3, 0.6, 1.0]];

pub fn write(path: &Path, positions: &[Float4]) -> Result<()> {
    let mut light = vec![[0.0f32; 3]; SIDE * SIDE];
    // Few stars are drawn brighter, so that any number of them makes a picture.
    let brightness = 150.0 / (positions.len() as f32).sqrt();
    for (index, Float4 { x, y, .. }) in positions.iter().enumerate() {
        let colour = COLOURS[usize::from(index >= positions.len() / 2)];
        let [column, row] = [*x, -y].map(|at| (at / SPAN + 0.5) * SIDE as f32);
        if [column, row]
            .iter()
            .all(|at| (0.0..SIDE as f32).contains(at))
        {
            let pixel = &mut light[row as usize * SIDE + column as usize];
            *pixel = std::array::from_fn(|k| pixel[k] + colour[k] * brightness);
        }
    }
    let expose = |light: &f32| (255.0 * (light / (1.0 + light)).powf(0.7)) as u8;
    let pixels: Vec<u8> = light.iter().flatten().map(expose).collect();

    let mut encoder = png::Encoder::new(
        BufWriter::new(File::create(path)?),
        SIDE as u32,
        SIDE as u32,
    );
    encoder.set_color(png::ColorType::Rgb);
    let mut writer = encoder.write_header()?;
    writer.write_image_data(&pixels)?;
    Ok(writer.finish()?)
}
