//! Why a request was not carried out. Codes are stable; messages are for people.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::text::words;
use crate::wording::abridge;

words!(Code, "kebab-case", {
    BadRequest,
    InvalidSpec,
    ForeignPartition,
    Unauthenticated,
    Forbidden,
    NotFound,
    MethodNotAllowed,
    UnknownSupervisor,
    UnknownTask,
    UnknownWorker,
    UnknownMember,
    Conflict,
    IncompatibleChange,
    TaskEnded,
    EndOutOfRange,
    NotPaused,
    SuccessorsStarted,
    BreakerOpen,
    NeedsConfirmation,
    KeyReused,
    InvalidBlock,
    Replaced,
    AlreadyInitialized,
    WrongCluster,
    WouldBreakQuorum,
    TooLarge,
    NotInitialized,
    NoQuorum,
    Overloaded,
    KafkaUnavailable,
    WarehouseUnavailable,
    Internal,
});

impl Code {
    pub fn http_status(self) -> u16 {
        use Code::*;
        match self {
            BadRequest | InvalidSpec | ForeignPartition | InvalidBlock => 400,
            Unauthenticated => 401,
            Forbidden => 403,
            NotFound | UnknownSupervisor | UnknownTask | UnknownWorker | UnknownMember => 404,
            MethodNotAllowed => 405,
            Conflict | IncompatibleChange | TaskEnded | EndOutOfRange | NotPaused | SuccessorsStarted | BreakerOpen
            | NeedsConfirmation | KeyReused | Replaced | AlreadyInitialized | WrongCluster | WouldBreakQuorum => 409,
            TooLarge => 413,
            Internal => 500,
            NotInitialized | NoQuorum | Overloaded | KafkaUnavailable | WarehouseUnavailable => 503,
        }
    }

    pub fn because(self, message: impl Into<String>) -> Refusal {
        Refusal { code: self, message: abridge(&message.into()) }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    pub code: Code,
    pub message: String,
}
