//! The chart of `--plot`.

use anyhow::Result;
use plotters::prelude::*;

use super::Gains;

const LINE: RGBColor = RGBColor(31, 111, 180);
/// The axis reaches this far past the highest point, so that its mark is not cut off.
const HEADROOM: f64 = 1.15;

/// The speed-up by draft length, with the best length marked. Length 0 is plain decoding.
pub(super) fn svg(gains: &Gains) -> Result<String> {
    let (speedups, best) = (&gains.speedups, gains.best_nextn);
    let points: Vec<(usize, f64)> = [1.0].iter().chain(speedups).copied().enumerate().collect();
    let top = points[best].1 * HEADROOM;
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, (720, 420)).into_drawing_area();
        area.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(&area)
            .caption(format!("Best draft length: {best}, at {:.2}x plain decoding", points[best].1), ("sans-serif", 22))
            .margin(20)
            .x_label_area_size(45)
            .y_label_area_size(55)
            .build_cartesian_2d(0..speedups.len(), 0.0..top)?;
        let mut mesh = chart.configure_mesh();
        // Asking for no light lines makes plotters loop for ever, so they are drawn without colour.
        mesh.light_line_style(TRANSPARENT)
            .label_style(("sans-serif", 15))
            .x_desc("Draft length (nextn)")
            .y_desc("Speed-up")
            .draw()?;
        chart.draw_series(LineSeries::new([(0, 1.0), (speedups.len(), 1.0)], BLACK.mix(0.5)))?;
        chart.draw_series(LineSeries::new(points.iter().copied(), LINE.stroke_width(2)))?;
        chart.draw_series(
            points.iter().map(|&point| Circle::new(point, if point.0 == best { 7 } else { 3 }, LINE.filled())),
        )?;
        area.present()?;
    }
    Ok(svg)
}
