//! `admin users`.

use std::path::PathBuf;

use clap::Subcommand;
use ringwake::client::{Admin, Mechanism, UserDescription};

use super::{parse_user, refused};
use crate::endpoint::read_password;
use crate::error::Error;

#[derive(Subcommand)]
pub enum Action {
    /// Show every user, with its mechanisms
    List,
    /// Create a user, or change its password
    Set {
        /// The user
        #[arg(value_parser = parse_user)]
        name: String,

        /// A file with the new password; /dev/stdin reads it from a pipe
        #[arg(long, value_name = "FILE")]
        password_file: PathBuf,
    },
    /// Remove a user. Its ACLs and quotas stay
    Delete {
        /// The user
        #[arg(value_parser = parse_user)]
        name: String,
    },
}

impl Action {
    /// Returns the lines to print.
    pub async fn perform(&self, admin: &Admin) -> Result<Vec<String>, Error> {
        match self {
            Self::List => {
                let users = admin.list_users().await.map_err(refused("list users"))?;
                Ok(users.iter().map(describe).collect())
            }
            Self::Set {
                name,
                password_file,
            } => {
                let password = read_password(password_file)?;
                let set = admin.set_password(name, &password).await;
                set.map_err(refused("set the password"))?;
                Ok(vec![format!("set the password of {name:?}")])
            }
            Self::Delete { name } => {
                (admin.delete_user(name).await).map_err(refused("delete the user"))?;
                Ok(vec![format!("deleted {name:?}")])
            }
        }
    }
}

fn describe(user: &UserDescription) -> String {
    let credentials = user.credentials.iter().map(|&(mechanism, iterations)| {
        format!("{} ({iterations} iterations)", Mechanism::from(mechanism))
    });
    let credentials: Vec<_> = credentials.collect();
    format!("{:?}: {}", user.name, credentials.join(", "))
}
