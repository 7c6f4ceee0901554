//! The speed-ups as bars that grow from 1× on a logarithmic axis.

use super::Row;

const WIDTH: f64 = 860.0;
const TOP: f64 = 70.0;
const ROW: f64 = 28.0;
const LABELS_END: f64 = 340.0;
const PARITY: f64 = 380.0;
const AXIS_END: f64 = 690.0;

fn text(x: f64, y: f64, style: &str, content: &str) -> String {
    format!(
        "<text x='{x:.1}' y='{y:.1}' {style}>{}</text>\n",
        content.replace('&', "&amp;").replace('<', "&lt;")
    )
}

pub(super) fn draw(rows: &[Row], machine: &str) -> String {
    let mut rows: Vec<_> = rows.iter().collect();
    // The real model leads.
    let rest = rows.partition_point(|row| row.work.starts_with("Decode"));
    rows[rest..].sort_by(|a, b| b.speedup().total_cmp(&a.speedup()));
    let most = rows.iter().map(|row| row.speedup()).fold(2.0, f64::max);
    let x = |speedup: f64| {
        (PARITY + speedup.ln() / most.ln() * (AXIS_END - PARITY)).max(LABELS_END + 5.0)
    };
    let bottom = TOP + ROW * rows.len() as f64;
    let height = bottom + 34.0;

    let mut svg = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 {WIDTH} {height}' font-family='Helvetica, Arial, sans-serif' font-size='13' role='img'>\n"
    );
    svg += "<title>How many times faster gpu-core is than its peer</title>\n<rect width='100%' height='100%' rx='6' fill='#fff'/>\n";
    svg += &text(
        20.0,
        30.0,
        "font-size='17' font-weight='bold' fill='#1f2328'",
        "How many times faster gpu-core is",
    );
    svg += &text(
        20.0,
        50.0,
        "fill='#59636e'",
        &format!("{machine}. One run; logarithmic axis."),
    );
    for tick in [1.0, 2.0, 5.0, 10.0, 20.0, 50.0, 100.0]
        .into_iter()
        .filter(|tick| *tick <= most)
    {
        let colour = if tick == 1.0 { "#59636e" } else { "#e1e4e8" };
        svg += &format!(
            "<path d='M{:.1} {TOP}V{bottom}' stroke='{colour}'/>\n",
            x(tick)
        );
        svg += &text(
            x(tick),
            bottom + 18.0,
            "text-anchor='middle' fill='#59636e'",
            &format!("{tick}×"),
        );
    }
    for (index, row) in rows.iter().enumerate() {
        let (y, end) = (TOP + ROW * index as f64, x(row.speedup()));
        let colour = if row.speedup() >= 1.0 {
            "#0969da"
        } else {
            "#8c959f"
        };
        svg += &text(
            LABELS_END,
            y + 18.5,
            "text-anchor='end' fill='#1f2328'",
            &row.work,
        );
        svg += &format!(
            "<rect x='{:.1}' y='{:.1}' width='{:.1}' height='18' fill='{colour}'/>\n",
            end.min(PARITY),
            y + 5.0,
            (end - PARITY).abs().max(1.0)
        );
        let digits = if row.speedup() < 2.0 { 2 } else { 1 };
        svg += &text(
            end.max(PARITY) + 7.0,
            y + 18.5,
            "fill='#1f2328'",
            &format!("{:.digits$}× {}", row.speedup(), row.peer),
        );
    }
    svg + "</svg>\n"
}
