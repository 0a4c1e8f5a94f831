//! Spells the library's options as command-line flags.

use std::sync::Arc;

use crate::error::{Error, Hint, OptionName};
use crate::model::ModelErrorKind;
use crate::syntax::{SourceFile, Span};

const FLAGS: &[(OptionName, &str)] = &[
    (OptionName::Show, "--show"),
    (OptionName::Variant, "--variant"),
    (OptionName::Columns, "--column"),
    (OptionName::Filter, "--where"),
    (OptionName::By, "--by"),
    (OptionName::Cluster, "--cluster"),
    (OptionName::Fix, "--fix"),
    (OptionName::Start, "--start"),
    (OptionName::Errors, "--se"),
    (OptionName::Intervals, "--ci"),
    (OptionName::At, "--at"),
    (OptionName::With, "--with"),
    (OptionName::Covariates, "--covariates"),
    (OptionName::Read("pooled"), "--column all"),
];

/// The error's help, followed by the flags that it refers to.
pub(super) fn format_help(error: &Error) -> Option<String> {
    let flags = error.hints().iter().map(format_hint).collect::<Vec<_>>().join(", ");
    match error.help() {
        None if let Error::Model(error) = error
            && let ModelErrorKind::UnknownModel { .. } = *error.kind =>
        {
            Some("`mlec models` lists the built-in models".to_owned())
        }
        help if flags.is_empty() => help,
        Some(help) => Some(format!("{help} ({flags})")),
        None => Some(format!("see {flags}")),
    }
}

/// `span`, with a flag as its origin if it is in an option's text.
pub(super) fn relabel_span(span: &Span) -> Span {
    let Some((_, flag)) = FLAGS.iter().find(|(option, _)| option.origin() == span.source.origin)
    else {
        return span.clone();
    };
    let text = SourceFile { origin: (*flag).to_owned(), content: span.source.content.clone() };
    Span { source: Arc::new(text), range: span.range.clone() }
}

fn format_hint(Hint { option, value }: &Hint) -> String {
    let flag = match FLAGS.iter().find(|(known, _)| known == option) {
        Some((_, flag)) => (*flag).to_owned(),
        None => format!("--{}", option.origin().replace('_', "-")),
    };
    match value {
        Some(value) if value.contains(' ') => format!("`{flag} \"{value}\"`"),
        Some(value) => format!("`{flag} {value}`"),
        None => format!("`{flag}`"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Model, Options, Table};

    #[test]
    fn flags_appear_in_the_rendered_help_but_not_in_the_library_error() {
        let table = Table::new().with_numbers("x", vec![1.0, 2.0]).unwrap();
        let error =
            Model::built_in("binomial").unwrap().fit(&table, &Options::default()).unwrap_err();
        assert!(!format!("{error} {:?}", error.help()).contains("--"));
        assert!(
            format_help(&error)
                .unwrap()
                .ends_with("(`--column n=COLUMN`, `--with \"let n = 10\"`)")
        );
    }

    #[test]
    fn span_in_an_option_is_labelled_with_its_flag() {
        let error = Model::open("normal", &["regress nu ~ t"]).err().unwrap();
        assert_eq!(error.span().unwrap().source.origin, "option `with`");
        assert_eq!(relabel_span(error.span().unwrap()).source.origin, "--with");
    }
}
