/* libpaddock: a client for Paddock and Apache ZooKeeper. This header brings in all of it. */
#pragma once

#include <paddock/client.h>
#include <paddock/recipes.h>
#include <paddock/version.h>
