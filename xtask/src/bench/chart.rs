use anyhow::Result;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::page::rounded;

const WIDTH: i32 = 860;
const LABELS: i32 = 360;
const TOP: i32 = 56;
const PITCH: i32 = 26;

/// One labelled bar per ratio, on a logarithmic scale from the line where both sides are equal.
pub(super) fn svg(bars: &[(&str, f64)]) -> Result<String> {
    let logs = || bars.iter().map(|(_, ratio)| ratio.ln());
    let (low, high) = (logs().fold(0.0, f64::min), logs().fold(1.0, f64::max));
    let x = |ratio: f64| LABELS + ((ratio.ln() - low) / (high - low) * f64::from(WIDTH - LABELS - 70)) as i32;
    let text = |size, side| TextStyle::from(("sans-serif", size)).pos(Pos::new(side, VPos::Center));
    let (mut svg, bottom) = (String::new(), TOP + PITCH * bars.len() as i32);
    {
        let area = SVGBackend::with_string(&mut svg, (WIDTH as u32, bottom as u32)).into_drawing_area();
        area.fill(&WHITE)?;
        area.draw(&Text::new("Times the peer's figure (logarithmic)", (WIDTH / 2, 22), text(22, HPos::Center)))?;
        for (y, &(label, ratio)) in (TOP..).step_by(PITCH as usize).zip(bars) {
            let colour = if ratio >= 1.0 { RGBColor(31, 111, 180) } else { RGBColor(200, 60, 50) };
            area.draw(&Text::new(label, (LABELS - 10, y), text(17, HPos::Right)))?;
            area.draw(&Rectangle::new([(x(ratio.min(1.0)), y - 9), (x(ratio.max(1.0)), y + 9)], colour.filled()))?;
            area.draw(&Text::new(rounded(ratio) + "x", (x(ratio.max(1.0)) + 6, y), text(17, HPos::Left)))?;
        }
        area.draw(&PathElement::new([(x(1.0), TOP - 14), (x(1.0), bottom - 12)], BLACK))?;
        area.present()?;
    }
    Ok(svg)
}

#[test]
fn a_label_stays_text() {
    let svg = svg(&[("<script>&", 2.0), ("a loss", 0.5)]).unwrap();
    assert!(svg.contains("&lt;script&gt;&amp;") && !svg.contains("<script"));
}
