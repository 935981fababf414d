//! Refusals that many parts of a coordinator give.

use stoplog_model::format::FormatError;
use stoplog_model::{Code, Refusal};

pub(crate) fn no_quorum(detail: impl std::fmt::Display) -> Refusal {
    Code::NoQuorum.because(format!(
        "the cluster has no quorum, or no leader just now ({detail}); is a majority of the coordinators up?"
    ))
}

pub(crate) fn not_initialized() -> Refusal {
    Code::NotInitialized
        .because("this coordinator is in no cluster yet; run `stoplog cluster init`, `restore` or `add`")
}

pub(crate) fn being_founded() -> Refusal {
    no_quorum("the cluster is still being created or restored")
}

pub(crate) fn warehouse_unavailable(error: impl ToString) -> Refusal {
    Code::WarehouseUnavailable.because(error.to_string())
}

pub(crate) fn unreadable_call(cause: FormatError) -> Refusal {
    Code::BadRequest.because(format!("not a call of this release: {cause}"))
}
