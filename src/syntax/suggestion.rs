//! Spelling suggestions for unknown names.

/// Returns the candidate with the smallest edit distance to `word`, if it is small enough for a
/// suggestion.
pub fn find_closest_match<'a>(
    word: &str,
    known: impl IntoIterator<Item = &'a str>,
) -> Option<&'a str> {
    /// Words at a greater distance are unrelated, whatever their length.
    const MAX_EDIT_DISTANCE: usize = 3;
    /// The edit distance takes quadratic time, so longer words get no suggestion.
    const MAX_WORD_LENGTH: usize = 200;
    let word = word.to_lowercase();
    let length = word.chars().count();
    if length > MAX_WORD_LENGTH {
        return None;
    }
    let max_distance = ((length + 1) / 3).min(MAX_EDIT_DISTANCE);
    known
        .into_iter()
        .filter(|candidate| candidate.chars().count().abs_diff(length) <= max_distance)
        .map(|candidate| (strsim::osa_distance(&word, &candidate.to_lowercase()), candidate))
        .filter(|&(distance, _)| distance <= max_distance)
        .min_by_key(|&(distance, _)| distance)
        .map(|(_, candidate)| candidate)
}
