/* Whether anyone meant a request to buy. A browser also sends requests for prefetches and for other sites'
 * images and forms, and a chat program fetches links for their previews. */
#pragma once

#include <microhttpd.h>

enum intent {
    INTENT_MEANT,
    INTENT_BROWSING,   /* a GET from a browser or a crawler, and not from a load script */
    INTENT_OTHER_SITE, /* a POST that another site's page made a browser send */
};

enum intent intent_of(struct MHD_Connection *connection, const char *method);
