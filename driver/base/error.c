#include "base/error.h"

#include <stdarg.h>
#include <stdio.h>

void vn_error_set(struct vn_error *error, int code, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(error->text, sizeof(error->text), format, arguments);
	va_end(arguments);
	error->code = code ? code : EIO;
}

void vn_error_name(struct vn_error *error, const char *subject)
{
	struct vn_error cause = *error;

	vn_error_set(error, cause.code, "%s: %s", subject, cause.text);
}
