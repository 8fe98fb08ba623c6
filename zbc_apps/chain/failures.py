from zbc_apps.errors import error_json as error_json
