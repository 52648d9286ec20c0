# Protects HTML forms that are submitted twice, by a double click or a reload. See docs/recipes.md#html-forms.
#
# This recipe is for a site that redirects after a success. If your site shows its success page with status 200, change
# the first rule in `outcomes` as its comment describes. Otherwise a double click runs twice.

upstreams:
  default:
    url: ${BACKEND_URL:-http://127.0.0.1:3000}

defaults:
  wait: 30s                     # the browser shows only the last click's response, so that click waits for the first
  on_wait_failed: run           # if the first click failed, the last is forwarded and gets the site's own error page
  credentials: cookie:session   # other cookies, such as analytics cookies, may change between clicks
  replay_cookies: true          # the browser discarded the first response, including its cookies
  lookup: false
  uncertain: [500, 502, 504]    # the site may fail after it has saved, so the waiting click must not be forwarded
  fingerprint:
    ignore: [form:x, form:y]    # the coordinates of a click on an image button
  outcomes:
    # A 200 is the form shown again with validation errors. If a success is also a 200, add a test that only the error
    # page passes: {status: 200, body: {matches: 'class="errorlist'}}
    - {when: {status: 200}, as: client_error}
    # A redirect to the login page means that the session had expired. The pattern must match your login page, and must
    # not match any page that a success redirects to.
    - &login {when: {status: 3xx, "header:Location": {matches: '^[^?#]*/login/?([?#]|$)'}}, as: client_error}

routes:
  # This form has a hidden field with a random value, which is new each time the page is rendered.
  - path: /checkout
    key: form:form_token

  # This form has no such field. Identical content from the same session within a minute counts as one submission.
  - path: /comments
    key: content
    scope: cookie:session
    retention: 1m
    unknown_retention: 1h

  # This form's buttons are different actions, such as <button name="action" value="refund">. Each action runs once.
  - path: /orders/{id}
    key: [form:form_token, form:action]
    require_key: true           # a script that submits the form sends no button, and would otherwise be unprotected

  # This form's buttons all mean "save", and differ only in the page that follows. The names are from Django's admin.
  - path: /admin/{app}/{model}/add
    key: form:csrfmiddlewaretoken   # Django masks this token differently on each page
    credentials: cookie:sessionid
    fingerprint:
      ignore: [form:_save, form:_continue, form:_addanother]
    outcomes:
      # In a pop-up window, a success is also a 200, so the error page is recognised by its text.
      - {when: {status: 200, body: {matches: 'class="errornote"'}}, as: client_error}
      - *login
