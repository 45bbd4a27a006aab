/* The product's version. The gemspec reads it from here. */
#ifndef RBL_BASE_VERSION_H
#define RBL_BASE_VERSION_H

#define RBL_VERSION "0.1.0"

#endif
