//! What the targets for the data formats share.

use std::io::Cursor;

use mlec::data::*;

/// Reads `bytes` under the options that the bits of `layout` and `values` select, and checks that
/// the result is a consistent table or an error with a message.
pub fn check_reader(bytes: &[u8], layout: u8, values: u8) {
    if let Err(error) = read_table(bytes, layout, values) {
        assert!(!error.to_string().is_empty());
    }
}

fn read_table(bytes: &[u8], layout: u8, values: u8) -> Result<(), DataError> {
    let resolves_ambiguities = values & 16 != 0;
    let options = ReadOptions {
        delimiter: [',', ' ', '\t'].get(usize::from(layout & 7)).copied(),
        skip: usize::from(layout >> 3 & 3).saturating_sub(1),
        no_header: layout & 32 != 0,
        pooled: layout >> 6 == 3,
        skip_footer: (layout >> 6 == 2).then_some(1),
        decimal: ['.', ','].get(usize::from(values & 3)).copied(),
        missing: if values & 4 == 0 { Vec::new() } else { vec!["-9".into(), "?".into()] },
        labels: resolves_ambiguities.then_some(LabelMatching::IgnoreCase),
        date_order: resolves_ambiguities.then_some(DateOrder::DayFirst),
        percent: resolves_ambiguities.then_some(PercentScale::Fraction),
        ..ReadOptions::default()
    };
    let kind = [Kind::Numbers, Kind::Labels, Kind::Either, Kind::Either][usize::from(values >> 6)];
    let source = Source::from_reader("input", Cursor::new(bytes.to_vec()), &options)?;
    let indices = (usize::from(values >> 3 & 1)..source.header().names().len()).take(8);
    let requests: Vec<_> = indices.map(|index| Request { index, kind }).collect();
    let table = source.read(&requests)?;

    for request in requests {
        match &*table.get(request.index, kind)? {
            Column::Numbers(numbers) => {
                assert_eq!(numbers.values.len(), table.rows());
                assert_eq!(numbers.summary, Summary::of(&numbers.values));
            }
            Column::Labels(Labels { codes, levels }) => {
                assert_eq!(codes.len(), table.rows());
                assert!(codes.iter().all(|&c| c == Labels::MISSING || (c as usize) < levels.len()));
            }
        }
    }
    let lines: Vec<_> = (0..table.rows()).map(|row| table.place(row).number()).collect();
    assert!(lines.is_sorted() && lines[0] >= 1);
    if table.place(0).to_string().starts_with("input, line") && !bytes.starts_with(b"\x1f\x8b") {
        assert!(lines[lines.len() - 1] <= bytes.len() as u64);
    }
    Ok(())
}
